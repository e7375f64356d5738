"""Where the peers are built, and how measurements become verdicts."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from timing import Command, Cost, measure

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
BUILD = ROOT / "target" / "peers"
RUST_PEERS = BUILD / "release" / "examples"
PYTHON = BUILD / "venv" / "bin" / "python"


@dataclass
class Bench:
    """The measurements, and the verdicts drawn from them."""

    binary: Path
    scratch: Path
    runs: int | None
    """The fewest turns of any command, if the user has chosen that."""
    quick: bool
    verdicts: list[Sequence[str]] = field(default_factory=list)
    costs: dict[str, Cost] = field(default_factory=dict)

    @property
    def tasks(self) -> int:
        return 10_000 if self.quick else 1_000_000

    def tickmesh(self, words: str, *paths: Path) -> Command:
        # A short run would otherwise be repeated for its range, and flatter the ratio to a long one.
        return [self.binary, *words.split(), *paths, "--runs", "1", "--json"]

    def seeds(self, command: Command, count: int) -> Command:
        """Turn a single run into a study of `count` seeds on one thread."""
        flags = ["--runs", str(count), "--seed", "0", "--vary-costs", "never", "--json"]
        return ["env", "RAYON_NUM_THREADS=1", *command[: command.index("--runs")], *flags]

    def dag(self, model: str, tasks: int, more: str = "") -> Command:
        return self.tickmesh(
            f"run layered-dag --model {model} --set cores.clusters=36 -p tasks={tasks} {more}"
        )

    def measure(self, commands: dict[str, Command], seconds: float = 12, runs: int = 3) -> list[Cost]:
        """Time commands in turn: at least `runs` times each, and until `seconds` have passed."""
        if self.quick:
            seconds, runs = 0, 1
        costs = measure(commands, self.runs or runs, seconds, self.scratch)
        self.costs |= costs
        return list(costs.values())

    def judge(self, work: str, target: str, measured: str, is_met: bool) -> None:
        self.verdicts.append([work, target, measured, "met" if is_met else "**missed**"])

    def faster(self, work: str, ours: Cost, simgrid: Cost, least: float) -> None:
        ratio = simgrid.cpu / ours.cpu
        self.judge(work, f"at least {least}x as fast as SimGrid", f"{ratio:.1f}x", ratio >= least)

    def slower(self, work: str, ours: Cost, other: Cost, most: float, than: str) -> None:
        ratio = ours.cpu / other.cpu
        self.judge(work, f"at most {most}x the time of {than}", f"{ratio:.2f}x", ratio <= most)

    def lighter(self, work: str, ours: Cost, mib: int) -> None:
        self.judge(work, f"under {mib} MiB", f"{ours.mib:.0f} MiB", ours.mib < mib)


def agree(ours: Cost, peer: Cost, tolerance: float) -> None:
    """A ratio of times means nothing unless both sides solved the same problem."""
    if abs(ours.result["makespan_ns"] / peer.result["makespan_ns"] - 1) > tolerance:
        sys.exit(f"makespans differ: {ours.result['makespan_ns']} ns, and a peer's {peer.result}")


def each_seed(few: Cost, more: Cost, further: int) -> Cost:
    """What one seed adds to a study, where `more` has `further` seeds than `few`."""
    return replace(more, cpu=max(more.cpu - few.cpu, 1e-9) / further)
