"""Dates become nanoseconds since 1970, and the graph remembers that they are dates."""

import pickle

import numpy as np
import pytest
from converted import convert, csv, nanoseconds, refusal

import tensorcell

STYLES = {
    "2020-02-29": "2020-02-29",
    "1900-01-01T01:02": "1900-01-01T01:02",
    "2020-01-31 12:30:05": "2020-01-31T12:30:05",
    "2020-01-31T12:30:05.123456789Z": "2020-01-31T12:30:05.123456789",
    "2020-01-31 12:30:05.25+01:00": "2020-01-31T11:30:05.25",
    "2020-01-31 12:30:05-08": "2020-01-31T20:30:05",
    "2020-01-31 12:30:05 +0530": "2020-01-31T07:00:05",
    "2020-01-31 12:30:05.000 UTC": "2020-01-31T12:30:05",
    "2020-01-31T12:30:05+01:00[Europe/Paris]": "2020-01-31T11:30:05",
    '"2020/1/31 9:05"': "2020-01-31T09:05",
    "2020/02/01": "2020-02-01",
    "2020-01-31 9:05 PM": "2020-01-31T21:05",
}


def test_dates_as_people_save_them(tc):
    ids = range(len(STYLES))
    graph = convert(tc, tc.write("g.csv", csv("src,dst,when", ids, ids, list(STYLES))))
    graph.check(ids, ids, when=nanoseconds(*STYLES.values()))
    assert graph.kinds == {"when": "datetime64"} and graph.notes == []
    assert "as datetime64[ns]" in tc.ok("inspect", "g.tcgraph")


def test_a_time_of_day_after_a_space_that_also_separates_columns(tc):
    text = "5 6 2020-01-31 12:30:05 7\n6  5  2020-02-01  01:00:00  8\n" * 3
    times = nanoseconds(*["2020-01-31T12:30:05", "2020-02-01T01"] * 3)
    convert(tc, tc.write("g.txt", text)).check([5, 6] * 3, [6, 5] * 3, column3=times, column5=[7, 8] * 3)


@pytest.mark.parametrize("space", [" ", "  "])
@pytest.mark.parametrize(
    "dates",
    [
        {"2024-03-01 09:30:00 -0800": "2024-03-01T17:30", "2024-03-01 09:30:00 +1000": "2024-02-29T23:30"},
        {"2024-03-01 09:30:00 -08:00": "2024-03-01T17:30", "2024-03-01 09:30:00 UTC": "2024-03-01T09:30"},
        {"2024-03-01T09:30:00 +0530": "2024-03-01T04:00"},
        {"2024-03-01T09:30:00 -08:00": "2024-03-01T17:30"},
        {"2024-03-01 09:30:00 UTC": "2024-03-01T09:30"},
        {"2024-03-01 09:30:00 PM": "2024-03-01T21:30", "2024-03-01 12:30:00 AM": "2024-03-01T00:30"},
        {"2024-03-01 12:30 pm -0800": "2024-03-01T20:30"},
        {"2024-03-01 9:30PM": "2024-03-01T21:30"},
    ],
)
def test_a_date_in_several_fields(tc, dates, space):
    count = 4 * len(dates)
    text = "".join(f"5 6 {date} -1\n" for date in dates).replace(" ", space) * 4
    graph = convert(tc, tc.write("g.txt", text))
    weights = {f"column{len(text.split()) // count}": [-1] * count}
    graph.check([5] * count, [6] * count, column3=nanoseconds(*[*dates.values()] * 4), **weights)
    assert graph.notes == []


def test_signed_numbers_after_a_time_are_no_offsets(tc):
    graph = convert(tc, tc.write("g.txt", "".join(f"5 6 2024-03-01 09:30 {it}\n" for it in ("-1000", "-10", "+1"))))
    graph.check([5] * 3, [6] * 3, column3=nanoseconds(*["2024-03-01T09:30"] * 3), column5=[-1000, -10, 1])


@pytest.mark.parametrize("time", ["09:30:00 PST", "13:30:00 AM"])
def test_a_time_that_is_unclear_drops_the_column(tc, time):
    graph = convert(tc, tc.write("g.txt", f"5 6 2024-03-01 {time}\n" * 2))
    assert not graph.edge_data and f'{time}" is not a date' in graph.notes[0]


def test_dates_reveal_a_header(tc):
    graph = convert(tc, tc.write("g.csv", "employee,boss,since\nann,bob,2020-01-01\nbob,cy,2021-01-01\n"))
    graph.check(["ann", "bob"], ["bob", "cy"], since=nanoseconds("2020", "2021"))


def test_an_index_of_a_dropped_column_gives_the_cause(tc):
    name = tc.write("m.csv", "src,dst,date\n0,1,2020-01-01\n1,2,\n")
    assert 'column "date" was left out, since on line 3, a date is missing' in refusal(tc, name, "--index", "time=date")


def test_a_bad_date_in_a_later_file_drops_the_column(tc):
    files = [
        tc.write(f"{at}.csv", f"src,dst,t\n0,1,2020-01-01\n0,1,{t}\n") for at, t in enumerate(["2020-01-02", ""] * 2)
    ]
    graph = convert(tc, *files)
    graph.check([0] * 8, [1] * 8)
    assert graph.notes == ['1.csv: column "t" was left out, since on line 3, a date is missing'] and not graph.kinds


@pytest.mark.parametrize(
    "code", ["M8[Y]", "M8[M]", "M8[W]", ">M8[D]", "M8[15m]", "M8[us]", "M8[ns]", "m8[h]", "m8[ms]"]
)
def test_numpy(tc, code):
    times = np.array([-13, 0, 50]).astype(code)
    graph = convert(tc, tc.write("g.npz", {"src": [0, 1, 1], "dst": [1, 0, 0], "t": times}))
    kind = times.dtype.type.__name__
    graph.check([0, 1, 1], [1, 0, 0], t=times.astype(f"{kind}[ns]").view(np.int64))
    assert graph.kinds == {"t": kind}


@pytest.mark.parametrize(("date", "cause"), [("NaT", "is NaT"), ("2300", "outside the years")])
def test_numpy_dates_that_are_no_nanoseconds(tc, date, cause):
    graph = convert(tc, tc.write("g.npz", {"src": [0], "dst": [1], "t": np.array([date], "datetime64[D]")}))
    assert not graph.edge_data and cause in graph.notes[0]


EDGES = "src,dst,t,n\n1,0,2020-01-01,1\n2,0,2020-01-02 12:00,2\n3,0,2020-01-03,3\n"


def test_seed_times_in_python(tc):
    read = tensorcell.Graph.load(tc.folder / tc.write("g.csv", EDGES))
    converted = tensorcell.convert_graph(tc.folder / "g.csv", tc.folder / "g.tcgraph")
    times = np.array(["2020-01-01", "2020-01-02T12", "2020-01-03"], "datetime64[h]")
    tensorcell.Graph.from_edges([1, 2, 3], [0, 0, 0], edge_data={"t": times}).save(tc.folder / "saved.tcgraph")
    saved = tensorcell.Graph.load(tc.folder / "saved.tcgraph")
    for graph in read, converted, saved, pickle.loads(pickle.dumps(converted.with_columns(edge_data={"w": [1, 2, 3]}))):
        sampler = tensorcell.Sampler(graph, fanout=[-1], time="t")
        assert sorted(sampler.sample([0], seed_time=times[1:2]).edge) == [0, 1]
        with pytest.raises(tensorcell.Error, match="holds numbers, but the graph's times are datetime64"):
            sampler.sample([0], seed_time=[5])


def test_seed_times_in_files(tc):
    convert(tc, tc.write("g.csv", EDGES))

    def command(column, seeds):
        name = tc.write("seeds.npz" if isinstance(seeds, dict) else "seeds.csv", seeds)
        return (
            "sample",
            "g.tcgraph",
            "--seeds",
            name,
            "--fanout=-1",
            "--sampler",
            f"neighbor:time={column}",
            "-o",
            "out.npz",
        )

    for seeds in (
        "node,date\n0,2020-01-02T13:00+01:00\n",
        {"seeds": [0], "seed_time": np.array(["2020-01-02T12"], "M8[h]")},
    ):
        tc.ok(*command("t", seeds))
        assert sorted(tc.arrays("out.npz")["edge"]) == [0, 1]
        assert 'its times are dates, but the graph\'s column "n" holds numbers' in tc.refuses(*command("n", seeds))
    assert 'its times are numbers, but the graph\'s column "t" holds dates' in tc.refuses(
        *command("t", "seed,time\n0,5\n")
    )
    assert 'line 2: "01/02/2020" may have its day or its month' in tc.refuses(
        *command("t", "seed,time\n0,01/02/2020\n")
    )
