import pytest

from pinbench.build.targets import find_target
from tests.support.cli import ONE_PROCESS, SMALL_CASE, document, pinbench
from tests.support.mini_mxnet import COMMIT_OF_ERA

MXNET = find_target("mxnet")
ERAS = {era.name: era for era in MXNET.file.source.eras}
RECIPES = [(name, variant) for name, era in ERAS.items() for variant in era.variants]
CUDA_RECIPES = [recipe for recipe in RECIPES if recipe[1] in ("cuda", "cudnn")]


@pytest.mark.matrix
@pytest.mark.parametrize(("era", "variant"), [recipe for recipe in RECIPES if recipe not in CUDA_RECIPES])
def test_recipe_compiles_a_tree_of_its_era(mini_mxnet, era, variant, runtime):
    commit = mini_mxnet.commits[COMMIT_OF_ERA[era]]
    setup = f"mxnet:{variant}@{commit}"
    run = document("run", setup, "--repo", mini_mxnet.path, "--runtime", runtime, *SMALL_CASE, *ONE_PROCESS)

    build = run["build"]
    assert run["cases"][0]["replicates"][0]["output_error"] < 1e-4
    assert (build["commit"], build["variant"]) == (commit, variant)
    assert build["flags"] == ERAS[era].flags | ERAS[era].variants[variant].flags
    assert [library["name"] for library in build["libraries"] if library["system"]] == ["libc"]
    assert len([library for library in build["libraries"] if library["role"] == "openmp"]) == 1


@pytest.mark.matrix
@pytest.mark.parametrize(("era", "variant"), CUDA_RECIPES)
def test_cuda_recipe_compiles_without_a_gpu(mini_mxnet, era, variant):
    setup = f"mxnet:{variant}@{mini_mxnet.commits[COMMIT_OF_ERA[era]]} --device cpu"
    script = "import mxnet; print(open('/proc/self/maps').read())"
    mapped = pinbench("exec", setup, "--repo", mini_mxnet.path, "--runtime", "local", "--", "python", "-c", script)

    assert "libcublas.so.12" in mapped.stdout
    assert ("libcudnn.so.8" in mapped.stdout) == (variant == "cudnn")


@pytest.mark.parametrize(("era", "variant"), RECIPES)
def test_recipe_runs_on_the_libraries_that_it_links(era, variant):
    recipe = ERAS[era].variants[variant]
    linked, loaded = ({pin.name: pin for pin in MXNET.lock(name).conda} for name in (recipe.toolchain, recipe.lock))

    for name in ("mkl", "llvm-openmp") if variant == "mkl" else ("libopenblas", "libgomp"):
        assert linked[name] == loaded[name]
