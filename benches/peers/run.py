#!/usr/bin/env python3
"""Time tickmesh beside its peers, and write reports/performance.md.

Needs Linux, cargo, g++, SimGrid 3.32 (Debian 12's libsimgrid-dev) and GNU time. It installs SimPy
and tickmesh's own Python package into a virtual environment under target/peers, and with --hta-df
HolisticTraceAnalysis too. Only a whole run at the full sizes writes the file; any run prints its report.
"""

import argparse
import os
import platform
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path

import cases
from bench import BUILD, HERE, PYTHON, ROOT, Bench


def output(*command: str | Path) -> str:
    return subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


def install(*what: str | Path) -> None:
    output(PYTHON, "-m", "pip", "install", "-q", "--disable-pip-version-check", *what)


def build_peers() -> None:
    manifest = HERE / "rust" / "Cargo.toml"
    flags = ("--release", "--examples", "--locked")
    output("cargo", "build", *flags, "--manifest-path", manifest, "--target-dir", BUILD)
    for name in ("dag", "ring"):
        source, program = HERE / "simgrid" / f"{name}.cpp", BUILD / f"simgrid_{name}"
        if not program.exists() or program.stat().st_mtime < source.stat().st_mtime:
            output("g++", "-std=c++17", "-O3", source, "-o", program, "-lsimgrid")
    if not PYTHON.exists():
        output(sys.executable, "-m", "venv", BUILD / "venv")
    install("-r", HERE / "requirements.txt")


def install_package(wheel: Path | None, quick: bool) -> None:
    """Install a wheel beside SimPy. By default it is built from this checkout."""
    profile = f"--config-settings=build-args=--profile {'dev' if quick else 'release'}"
    install("--force-reinstall", profile, wheel.resolve() if wheel else ROOT)


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in [header, ["---"] * len(header), *rows])


def report(bench: Bench) -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    cpu = next(
        (line.partition(": ")[2] for line in lines if line.startswith("model name")), platform.machine()
    )
    measured = [
        [
            name,
            str(cost.runs),
            f"{cost.cpu:.3f}",
            f"{cost.median_cpu:.3f}",
            f"{cost.wall:.3f}",
            f"{cost.mib:.0f}",
            f"{cost.result['makespan_ns']:,.0f}" if "makespan_ns" in cost.result else "",
        ]
        for name, cost in bench.costs.items()
    ]
    warning = "**A quick run: start-up dominates these sizes, so the verdicts mean nothing.**\n\n"
    template = (HERE / "report.md.in").read_text().removesuffix("\n")
    return template.format(
        warning=warning if bench.quick else "",
        verdicts=table(["Work", "Target", "Measured", "Verdict"], bench.verdicts),
        cores=os.cpu_count(),
        cpu=cpu,
        rustc=output("rustc", "--version").split(" (")[0],
        gcc=output("g++", "-dumpfullversion"),
        python=platform.python_version(),
        simgrid=output(BUILD / "simgrid_dag", "--version").partition(" version ")[2].split()[0],
        measurements=table(
            ["Command", "Runs", "CPU, s", "Median CPU, s", "Wall, s", "MiB", "Makespan, ns"], measured
        ),
    )


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--quick", action="store_true", help="print a report of small sizes, to test the set-up"
    )
    parser.add_argument(
        "--only",
        action="append",
        default=[],
        metavar="PATTERN",
        help="run only the groups of cases that match, as in `study` or `scaling-*`; repeatable. "
        f"The groups are {', '.join(cases.SELF_CONTAINED)}, "
        "and with their flags capture-NAME, graph-NAME and hta-df",
    )
    parser.add_argument(
        "--runs",
        type=int,
        choices=range(1, 100),
        metavar="N",
        help="the fewest runs of each command "
        f"(default: 3, or {cases.HEAD_TO_HEAD_RUNS} in the main comparisons)",
    )
    parser.add_argument(
        "--tickmesh", type=Path, metavar="BINARY", help="use this in place of a release build"
    )
    parser.add_argument(
        "--wheel", type=Path, metavar="FILE", help="use this in place of building the Python package"
    )
    parser.add_argument(
        "--hta-df",
        type=Path,
        metavar="FOLDER",
        help="holds only df_index_resolver.json.gz of HolisticTraceAnalysis's tests, to time both on it",
    )
    for flag, what in [("--capture", "an Ascend capture"), ("--graph", "a graph with no timings")]:
        parser.add_argument(
            flag, type=Path, action="append", default=[], metavar="FOLDER", help=f"{what} to time; repeatable"
        )
    return parser.parse_args()


def chosen_groups(arguments: argparse.Namespace) -> list[tuple[str, cases.Group]]:
    groups = list(cases.SELF_CONTAINED.items())
    for kind, case, folders in [
        ("capture", cases.real_capture, arguments.capture),
        ("graph", cases.real_graph, arguments.graph),
    ]:
        groups += [
            (f"{kind}-{folder.name}", partial(case, folder=folder)) for folder in map(Path.resolve, folders)
        ]
    if arguments.hta_df:
        groups.append(("hta-df", partial(cases.real_trace, folder=arguments.hta_df.resolve())))
    patterns, names = arguments.only or ["*"], [name for name, _ in groups]
    for pattern in patterns:
        if not any(fnmatchcase(name, pattern) for name in names):
            sys.exit(f"--only {pattern} matches none of the groups: {', '.join(names)}")
    return [
        (name, group) for name, group in groups if any(fnmatchcase(name, pattern) for pattern in patterns)
    ]


def main() -> None:
    arguments = parse_arguments()
    names, groups = zip(*chosen_groups(arguments), strict=True)
    try:
        build_peers()
        if "python" in names:
            install_package(arguments.wheel, arguments.quick)
        if "hta-df" in names:
            install("--no-deps", "-r", HERE / "requirements-hta.txt")
        if not arguments.tickmesh:
            output("cargo", "build", "--release", "--locked", "--target-dir", ROOT / "target")
        binary = (arguments.tickmesh or ROOT / "target" / "release" / "tickmesh").resolve()
        with tempfile.TemporaryDirectory(dir=BUILD) as scratch:
            bench = Bench(binary, Path(scratch), arguments.runs, arguments.quick)
            for group in groups:
                group(bench)
            text = report(bench)
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"{error}\n\n{__doc__}")
    print(text, end="")
    if not arguments.quick and not arguments.only:
        (ROOT / "reports").mkdir(exist_ok=True)
        (ROOT / "reports" / "performance.md").write_text(text)


if __name__ == "__main__":
    main()
