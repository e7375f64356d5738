"""A deterministic discrete-event simulator of accelerator cores and their interconnect.

Each command of `tickmesh` is a function here, and its result has the keys of `--json` as attributes.

>>> import tickmesh
>>> tickmesh.run("tiled-matmul", params={"groups": 2}).failed
False
"""

from ._builder.expr import Expr, Time, ceil_div, maximum, minimum, ms, ns, us, where
from ._builder.graph import Graph
from ._builder.kernel import Body, Kernel
from ._builder.region import Region
from ._calls import (
    bench,
    calibrate,
    check,
    compare,
    import_,
    list_,
    measure,
    merge,
    probe,
    run,
    schema,
    show,
    size_rings,
    sweep,
    validate,
    what_if,
)
from ._error import Error
from ._native import VERSION, Context, Ready, Request, Task
from ._policy import GraphTask, Policy, PolicyGraph
from ._records import Record, Table
from ._results import (
    Bench,
    Calibration,
    Check,
    Comparison,
    Import,
    Listing,
    Prediction,
    ProbeReport,
    Recording,
    Result,
    RingSizes,
    Sweep,
    Trace,
    Validation,
    WhatIf,
)
from ._workload import Workload, load

__version__ = VERSION

__all__ = [
    "Bench",
    "Body",
    "Calibration",
    "Check",
    "Comparison",
    "Context",
    "Error",
    "Expr",
    "Graph",
    "GraphTask",
    "Import",
    "Kernel",
    "Listing",
    "Policy",
    "PolicyGraph",
    "Prediction",
    "ProbeReport",
    "Ready",
    "Record",
    "Recording",
    "Region",
    "Request",
    "Result",
    "RingSizes",
    "Sweep",
    "Table",
    "Task",
    "Time",
    "Trace",
    "Validation",
    "WhatIf",
    "Workload",
    "bench",
    "calibrate",
    "ceil_div",
    "check",
    "compare",
    "import_",
    "list_",
    "load",
    "maximum",
    "measure",
    "merge",
    "minimum",
    "ms",
    "ns",
    "probe",
    "run",
    "schema",
    "show",
    "size_rings",
    "sweep",
    "us",
    "validate",
    "what_if",
    "where",
]
