"""Graphs and kernels that are written in Python."""

import copy
import gc
import operator
import random
from pathlib import Path

import numpy as np
import pytest

import tickmesh
from tickmesh import Expr, Graph, ns, us


def random_graph(seed):
    chance = random.Random(seed)
    graph = Graph("random", set={"runtime.schedulers": 2})
    kernels = [graph.kernel(on, on=on, time="2us") for on in ("aiv", "mix", "aic")]
    tasks = []
    for _ in range(5):
        with graph.scope():
            for _ in range(12):
                time = chance.choice([None, chance.randrange(9000) * ns])
                after = chance.sample(tasks, min(len(tasks), 3))
                tasks.append(
                    graph.submit(chance.choice(kernels), time=time, after=after, blocks=chance.randint(1, 4))
                )
    return graph


@pytest.mark.parametrize("seed", range(3))
def test_a_saved_graph_gives_the_same_numbers(command, seed):
    graph = random_graph(seed)
    assert graph._plain_workload() is not None
    graph.save("random.json")
    own, saved = tickmesh.run(graph, seed=seed, runs=1), command(f"run random.json --seed {seed} --runs 1")
    assert [own[key] for key in ("digest", "latency_ns", "edges")] == [
        saved[key] for key in ("digest", "latency_ns", "edges")
    ]


def test_a_scope_that_is_filled_late_keeps_the_edges_of_its_tasks():
    graph = Graph(model="ideal")
    kernel = graph.kernel("k", time="1us")
    early = graph.scope()
    slow = graph.submit(kernel, time="10us")
    with early:
        graph.submit(kernel)
    graph.submit(kernel, after=slow)
    assert tickmesh.run(graph, brief=True).latency_ns == 10_000 + 1_000


def test_a_copy_of_a_graph_grows_alone(line):
    graph = Graph(model="ideal")
    kernel = graph.kernel("k", time="1us")
    first = graph.submit(kernel)
    assert repr(first) == f"<tickmesh.Task 0 from {line(-1)}>"
    twin, twin_kernel, twin_first = copy.deepcopy((graph, kernel, first))
    twin.submit(twin_kernel, after=twin_first)
    assert [tickmesh.run(one, brief=True).latency_ns for one in (graph, twin)] == [1000, 2000]
    with pytest.raises(tickmesh.Error, match="expected tasks of this graph"):
        twin.submit(twin_kernel, after=first)


def test_plain_tasks_leave_the_garbage_collector_nothing_to_visit():
    graph = Graph()
    kernel, last = graph.kernel("k", time="1us"), None
    before = len(gc.get_objects())
    for _ in range(5000):
        last = graph.submit(kernel, after=last)
    assert len(gc.get_objects()) - before < 100


def test_slices_and_temporaries_imply_the_edges():
    graph = Graph(model="ideal")
    a, c = graph.tensor("a", (4, 64), np.float16), graph.tensor("c", 64, "f32")
    square, add = graph.kernel("square", on="aic", time=10 * us), graph.kernel("add", time="1.5us")
    for row in a:
        with graph.scope():
            product = graph.temporary("product", 64, "f32")
            graph.submit(square, in_=row, new=product)
            graph.submit(add, in_=product[:32], inout=c)
    result = tickmesh.run(graph)
    assert result.latency_ns == 10_000 + 4 * 1_500
    edges = {(edge.producer, edge.consumer) for edge in result.trace.edges}
    assert edges == {(0, 1), (2, 3), (4, 5), (6, 7), (1, 3), (3, 5), (5, 7)}
    assert not tickmesh.check(graph).failed


def test_regions_are_sliced_as_numpy_slices():
    chance, array = random.Random(1), np.arange(6 * 7 * 8).reshape(6, 7, 8)
    tensor = Graph().tensor("a", array.shape, "f32")

    def index(size):
        bound = lambda: chance.choice([None, chance.randint(-size - 2, size + 2)])  # noqa: E731
        return chance.randrange(-size, size) if chance.random() < 0.3 else slice(bound(), bound())

    compared = 0
    for _ in range(400):
        region, expected = tensor, array
        for _ in range(2):
            indices = tuple(index(size) for size in expected.shape[: chance.randint(1, 3)])
            indices = (..., index(expected.shape[-1])) if expected.ndim and chance.random() < 0.2 else indices
            expected = expected[indices]
            if expected.size == 0:
                with pytest.raises(tickmesh.Error, match="is empty"):
                    region[indices]
                break
            region = region[indices]
        else:
            assert np.array_equal(eval(str(region), {"a": array}), expected)
            compared += 1
    assert compared > 100


def test_expressions_mean_what_python_means():
    chance = random.Random(2)
    operators = [
        getattr(operator, name)
        for name in ("add", "sub", "mul", "and_", "or_", "xor", "lt", "ge", "eq", "ne")
    ]
    graph = Graph(model="ideal")
    x = graph.param("x", 5)

    def tree(depth):
        if depth == 0:
            return (x, 5) if chance.random() < 0.5 else (chance.randint(-3, 3),) * 2
        (left, left_value), (right, right_value) = tree(depth - 1), tree(depth - 1)
        apply = chance.choice(operators + [operator.floordiv, operator.mod] * (right_value != 0))
        return apply(left, right), int(apply(left_value, right_value))

    for _ in range(200):
        built, value = tree(3)
        with graph.if_(built != value):
            graph.abort(f"{built} is not {value}")
    graph.submit(graph.kernel("k", time=x * us))
    result = tickmesh.run(graph, brief=True)
    assert (result.diagnostics, result.latency_ns) == ([], 5000)


def test_a_parameter_can_be_swept():
    graph = Graph(model="ideal")
    state, step = graph.tensor("state", 1, "f32"), graph.kernel("step", time="1us")
    with graph.for_(graph.param("steps", 2)) as turn:
        with graph.if_(turn == 0):
            graph.submit(step, inout=state, time="5us")
        with graph.else_():
            graph.submit(step, inout=state)
    assert [point.latency_ns for point in tickmesh.sweep(graph, {"steps": [1, 4]}).points] == [5000, 8000]


def test_a_body_computes_on_the_region_that_it_is_passed():
    graph = Graph(model="h100")
    a = graph.tensor("a", (2, 4, 64), "f32", init="index")
    c = graph.tensor("c", (2, 4, 64), "f32", expect="3 * a")
    kernel = graph.kernel("scale", on="sm")
    source, target = kernel.argument("source", (4, 64)), kernel.argument("target", (4, 64))
    tile, body = kernel.buffer("tile", 64, "f32"), kernel.body
    body.copy(source[body.block], to=tile)
    body.vector("mul", in_=tile, scalar=kernel.scalar("factor"), out=tile)
    body.copy(tile, to=target[body.block])
    for half in range(2):
        graph.submit(kernel, in_={"source": a[half]}, out={"target": c[half]}, with_={"factor": 3}, blocks=4)
    assert (tickmesh.run(graph, dump="c").tensor("c") == 3 * np.arange(512)).all()


def test_a_barrier_fault_names_its_line(line):
    graph = Graph(model="h100")
    x, kernel = graph.tensor("x", (4, 256), "f32"), graph.kernel("load", on="sm")
    slot, full = kernel.buffer("slot", 256, "f32", stages=4), kernel.barrier("full", arrivals=2, stages=4)
    with kernel.role("producer") as producer:
        for tile in range(4):
            producer.arrive(full[tile], bytes=1024)
            producer.tma(x[tile], to=slot[tile], barrier=full[tile])
    with kernel.role("consumer") as consumer, consumer.for_(4) as tile:
        consumer.wait(full[tile], parity=0)
    wait = line(-1)
    graph.submit(kernel, in_=x)
    found = tickmesh.check(graph).diagnostics[0]
    assert (found.kind, found.place) == ("missing_arrival", wait)
    with pytest.raises(tickmesh.Error, match="pass all of it"):
        graph.submit(kernel, in_=x[1:])


def test_a_race_names_both_lines(line):
    graph = Graph()
    x, kernel = graph.tensor("x", 64, "f32"), graph.kernel("k", time="1us")
    graph.submit(kernel, in_=x[:40])
    graph.submit(kernel, out=x[32:])
    read, write = line(-2), line(-1)
    text = str(tickmesh.check(graph))
    assert all(part in text for part in ("write_after_read", read, write))


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        (lambda g, k: g.submit(k, time=5), "unit"),
        (lambda g, k: g.submit(k, time="5 parsecs"), "parsecs"),
        (lambda g, k: g.submit(k, blocks=0), "`blocks` must be"),
        (lambda g, k: g.submit(k, blocks=-1), "`blocks` must be"),
        (lambda g, k: g.submit(k, erly=True), "did you mean `early`"),
        (lambda g, k: g.submit(k, after=[None]), "expected tasks of this graph"),
        (lambda g, k: g.submit(k, after=Graph().dummy("d")), "expected tasks of this graph"),
        (lambda g, k: g.submit("k"), "expected a kernel"),
        (lambda g, k: g.submit(g.kernel("other")), "has no `time`"),
        (lambda g, k: g.submit(g.kernel("other", on="gpu", time="1us")), "gpu"),
        (lambda g, k: g.kernel("k"), "already declared"),
        (lambda g, k: g.submit(k, in_=g.tensor("x", 4, "f32")[4]), "outside `x`"),
        (lambda g, k: g.submit(k, in_=g.tensor("x", 4, "f32")[::2]), "no step"),
        (lambda g, k: g.submit(k, in_=g.tensor("x", 4, "f32")[g.rank + 4]), "x"),
        (lambda g, k: g.submit(k, in_=Graph().tensor("x", 4, "f32")), "not a tensor of this graph"),
        (lambda g, k: g.submit(k, new=g.tensor("x", 4, "f32")), "graph.temporary"),
        (lambda g, k: g.tensor("x", 4, "f33"), "f33"),
        (lambda g, k: bool(g.rank == 0), "use `if_`"),
        (lambda g, k: range(Expr("n")), "use `for_`"),
        (lambda g, k: g.else_(), "must directly follow"),
    ],
)
def test_an_error_points_at_the_line_that_made_it(mistake, cause):
    graph = Graph()
    kernel = graph.kernel("k", time="1us")
    graph.submit(kernel)
    with pytest.raises(tickmesh.Error, match=cause) as raised:
        mistake(graph, kernel)
        tickmesh.run(graph)
    assert raised.value.place == f"{__file__}:{mistake.__code__.co_firstlineno}"


def test_a_saved_scenario_finds_its_model_file_from_its_own_folder():
    Path("chip.json").write_text('{"version": 1, "extends": "ideal"}')
    Path("out").mkdir()
    graph = Graph(model="chip.json")
    graph.submit(graph.kernel("k", time="2us"))
    graph.save("out/graph.json")
    assert tickmesh.run("out/graph.json").latency_ns == 2000
    with pytest.raises(tickmesh.Error, match="cannot write"):
        graph.save("absent/graph.json")
