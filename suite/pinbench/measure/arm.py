"""Arm's cores. The kernel gives only the numbers of their maker and their design."""

from collections.abc import Mapping

# With the float32 operations that a core can do in a cycle: two for each lane of each fused multiply-add unit.
_CORES = {
    (0x41, 0xD08): ("Arm Cortex-A72", 8),
    (0x41, 0xD0B): ("Arm Cortex-A76", 16),
    (0x41, 0xD0C): ("Arm Neoverse-N1", 16),
    (0x41, 0xD40): ("Arm Neoverse-V1", 32),
    (0x41, 0xD49): ("Arm Neoverse-N2", 16),
    (0x41, 0xD4F): ("Arm Neoverse-V2", 32),
    (0x41, 0xD84): ("Arm Neoverse-V3", 32),
    (0x41, 0xD8E): ("Arm Neoverse-N3", 16),
    (0x43, 0x0AF): ("Cavium ThunderX2", 16),
    (0x46, 0x001): ("Fujitsu A64FX", 64),
    (0x48, 0xD01): ("HiSilicon Kunpeng 920", 16),
    (0x6D, 0xD49): ("Microsoft Cobalt 100", 16),
    (0xC0, 0xAC3): ("AmpereOne", 16),
    (0xC0, 0xAC4): ("AmpereOne A", 16),
}
FLOPS_PER_CYCLE = dict(_CORES.values())
_FIELDS = ("CPU implementer", "CPU part", "CPU variant", "CPU revision")


def arm_signature(cpuinfo: Mapping[str, str]) -> str | None:
    if not all(map(cpuinfo.get, _FIELDS)):
        return None
    return "implementer {} part {} variant {} revision {}".format(*map(cpuinfo.get, _FIELDS))


def arm_model(cpuinfo: Mapping[str, str]) -> str | None:
    """A core that is not known is named by its numbers, so that two such machines are never taken for one."""
    if not arm_signature(cpuinfo):
        return None
    maker, part = (int(cpuinfo[name], 16) for name in _FIELDS[:2])
    return _CORES.get((maker, part), (f"Arm core {maker:#x}:{part:#x}",))[0]
