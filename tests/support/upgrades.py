"""A folder of wheels, and two lists of them that differ in every package. Some releases do more work."""

from tests.support.wheels import write_wheel

_CODE = """{imports}VERSION = {number}


def work():
    total = 0
    for number in range({rounds} + {extra}):
        total = (total + number) & 127
    return total
"""


def package_name(number):
    return f"pinbench-test-{number:02}"


def module_name(number):
    return package_name(number).replace("-", "_")


def publish(index, number, release, rounds=100, extra="0", requires=(), imports=()):
    """`extra` is the code of more rounds, which may look at the packages that it `imports`."""
    code = _CODE.format(
        imports="".join(f"import {module_name(each)}\n" for each in imports), number=release, rounds=rounds, extra=extra
    )
    return write_wheel(
        index, package_name(number), f"1.{release}", {f"{module_name(number)}/__init__.py": code}, requires
    )


def write_list(path, releases):
    path.write_text("".join(f"{package_name(number)}==1.{release}\n" for number, release in releases.items()))
    return f"env:{path}"


def write_workload(path, numbers):
    modules = ", ".join(map(module_name, numbers))
    path.write_text(
        f"import {modules}\n\n\ndef bench_all():\n    return lambda: [each.work() for each in ({modules},)]\n"
    )
    return path
