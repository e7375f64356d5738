"""Results as attributes, as tables and as pictures."""

import csv
import tracemalloc
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest

import tickmesh


@pytest.fixture(scope="module")
def result():
    return tickmesh.run("tiled-matmul", params={"groups": 1})


def test_every_declared_attribute_is_a_key_of_the_json(result):
    small = "vector-example"
    results = [
        result,
        tickmesh.check(small),
        tickmesh.compare(small, after={"policy": "local"}, runs=2, vary_costs="never"),
        tickmesh.sweep(small, {"policy": ["fifo"]}),
        tickmesh.size_rings(small),
        tickmesh.show(result.trace),
        tickmesh.import_(result.trace),
    ]
    for found in results:
        assert set(type(found).__annotations__) <= set(found.to_dict()), type(found)


def test_inner_objects_have_attributes_too(result):
    plain = result.to_dict()
    assert result.utilisation.aic == result["utilisation"]["aic"] == plain["utilisation"]["aic"]
    assert result.rings[-1].peak == plain["rings"][-1]["peak"]
    assert result.diagnostics == []
    assert result.diagnostics.to_pandas().empty
    with pytest.raises(AttributeError, match="there is no `latency` here; there is name"):
        _ = result.latency


def test_executions_are_the_rows_of_the_csv(result):
    result.write("rows.csv")
    rows = list(csv.DictReader(Path("rows.csv").read_text().splitlines()))
    expected = sorted((row["kernel"], int(row["core"]), float(row["start_ns"])) for row in rows)
    table, columns = result.trace.executions, ["kernel", "core", "start_ns"]
    assert len(expected) == result.rows
    assert sorted((row.kernel, row.core, row.start_ns) for row in table) == expected
    assert sorted(table.to_numpy()[columns].tolist()) == expected
    assert sorted(table.to_pandas()[columns].itertuples(index=False, name=None)) == expected
    assert sorted(table.to_polars().select(columns).rows()) == expected
    assert (len(result.trace.tasks), len(result.trace.edges)) == (result.tasks, result.edges)


def test_a_large_table_makes_no_object_for_each_row():
    table = tickmesh.run(
        "layered-dag", model="ideal", params={"tasks": 20_000}, brief=True, trace=True
    ).trace.executions
    tracemalloc.start()
    frames = table.to_pandas(), table.to_polars(), table.to_numpy()
    blocks = sum(entry.count for entry in tracemalloc.take_snapshot().statistics("filename"))
    tracemalloc.stop()
    assert [len(frame) for frame in frames] == [20_000] * 3
    assert blocks < 10_000


def test_a_sweeps_table_has_numeric_settings_and_gaps_where_points_failed():
    sweep = tickmesh.sweep("faults/scope-deadlock", {"rings.task_window": [32, 1024], "policy": ["fifo"]})
    assert sweep.failed == 1
    frame = sweep.points.to_pandas()
    assert frame["settings.rings.task_window"].tolist() == [32, 1024]
    assert frame["status"].tolist() == ["scope_deadlock", "ok"]
    assert frame["latency_ns"].isna().tolist() == [True, False]
    assert pd.isna(frame["message"][1])
    assert sweep.points.to_polars()["latency_ns"].to_list() == [None, sweep.points[1].latency_ns]


def test_tables_with_lists_and_gaps_convert():
    cases = tickmesh.compare("vector-example", after={"model": "a5"}, runs=4).cases
    interval = cases[0].interval_percent
    assert cases.to_pandas()["interval_percent"][0] == cases.to_numpy()["interval_percent"][0] == interval
    assert cases.to_polars()["interval_percent"].dtype == pl.List(pl.Float64)


def test_a_dumped_tensor_holds_the_kernels_values():
    values = tickmesh.run("tma-elementwise-add", params={"m": 128, "n": 128}, dump="c", brief=True).tensor(
        "c"
    )
    row, column = np.divmod(np.arange(128 * 128), 128)
    assert (values == np.arange(128 * 128) + 3 * row - column).all()


def test_results_draw_themselves_and_keep_text_as_text():
    graph = tickmesh.Graph("<script>x</script>")
    graph.submit(graph.kernel("<b>k</b>", time="1us"))
    drawn = [
        tickmesh.run(graph),
        tickmesh.sweep(graph, {"cores.clusters": [3, 6]}),
        tickmesh.compare(graph, after={"model": "a5"}, runs=2, vary_costs="never"),
    ]
    for result in drawn:
        assert result._repr_png_().startswith(b"\x89PNG")
        assert "&lt;script&gt;" in result._repr_html_()
        assert "<script>" not in result._repr_html_()
    assert "&lt;b&gt;k" in drawn[0].trace.tasks._repr_html_()


def test_a_notebook_gets_the_whole_report_within_one_frame():
    graph = tickmesh.Graph('"></iframe><script>x</script>')
    graph.submit(graph.kernel("k &amp; é", time="1us"))
    result, tags, parser = tickmesh.run(graph), [], HTMLParser()
    result.write("page.html")
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)["srcdoc"]))
    parser.feed(result.report()._repr_html_())
    assert tags == [("iframe", Path("page.html").read_text(encoding="utf-8"))]


def test_a_trace_is_refused_if_the_run_cannot_be_repeated():
    def write_model(schedulers):
        Path("chip.json").write_text(
            f'{{"version": 1, "extends": "a2a3", "runtime": {{"schedulers": {schedulers}}}}}'
        )

    write_model(3)
    result = tickmesh.run("tiled-matmul", model="chip.json", params={"groups": 1}, brief=True)
    write_model(1)
    with pytest.raises(tickmesh.Error, match="another schedule"):
        _ = result.trace
