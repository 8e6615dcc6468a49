"""Messages, durations and sequences from the command line."""

import json

import polars as pl
import pytest

import remtide as rt


def estimates(printed, *steps):
    found = json.loads(printed)
    for step in steps:
        found = found[step]
    return [row["estimate"] for row in found["estimates"]]


def test_events_that_last(run, tmp_path):
    file = tmp_path / "calls.csv"
    formulas = ["--formula", "psABBA()", "--ending", "activeTotaldegreeDyad()"]
    assert (
        run(
            "simulate",
            *formulas,
            "--coef",
            "-4,1",
            "--ending-coef",
            "-1,0.2",
            "--actors",
            10,
            "--end",
            300,
            "--out",
            file,
        )[0]
        == 0
    )
    code, printed, _ = run("fit", file, *formulas, "--static", "--json")
    assert code == 0 and estimates(printed, "ending") == pytest.approx([-1, 0.2], abs=0.3)
    assert "How events end" in run("fit", file, *formulas, "--batch", 50, "--forecast", 1, "--draws", 20)[1]
    code, _, error = run("fit", file, *formulas, "--static", "--no-duration")
    assert code == 1 and "--duration" in error


@pytest.mark.parametrize("are_meetings", [False, True])
def test_messages_and_meetings(run, tmp_path, are_meetings):
    file = tmp_path / "mail.csv"
    model = ["--formula", 'exactRepetition(scaling="log", window=50)', "--model", "multicast"]
    truth = ["--coef", "1", "--undirected"] if are_meetings else ["--coef", "-2,1"]
    assert (
        run("simulate", *model, *truth, "--sizes", "0.5,0.5", "--actors", 7, "--n-events", 400, "--out", file)[0] == 0
    )
    reading = ["--message", "message", *(["--participant", "participant"] * are_meetings)]
    code, printed, _ = run("fit", file, *reading, *model, "--static", "--json")
    assert code == 0 and estimates(printed) == pytest.approx([1], abs=0.3)
    assert len(json.loads(printed)["sizes"]) == 2 and ("sending" in json.loads(printed)) != are_meetings
    assert json.loads(run("score", file, *reading, *model, "--json")[1])["among"] == "sets"
    assert run("export", file, *reading, *model, "--controls", 5, "--out", tmp_path / "table.csv")[0] == 0
    assert pl.read_csv(tmp_path / "table.csv").group_by("stratum").len()["len"].max() == 6


def test_a_sequence_in_each_file(run, tmp_path):
    files = [tmp_path / f"team{k}.csv" for k in range(6)]
    for k, file in enumerate(files):
        rt.simulate("psABBA()", [-3, 1 + k / 3], 5, 100.0, k).table().write_csv(file)
    assert "--sequence" in run("describe", *files)[1]
    model = ["--sequence", "file", "--formula", "psABBA()", "--vary", "all"]
    found = json.loads(run("fit", *files, *model, "--static", "--json")[1])
    assert {row["sequence"] for row in found["sequences"]} == {file.stem for file in files}
    options = ["--batch", 25, "--forecast", 1, "--draws", 20, "--of-sequence", "team2", "--out", tmp_path / "out"]
    assert run("fit", *files, *model, *options)[0] == 0
    assert (tmp_path / "out" / "forest.png").exists() and (tmp_path / "out" / "forecast.csv").exists()
    printed = run("predict", tmp_path / "out" / "model.remtide", "--of-sequence", "team2", "--for", "1", "--json")[1]
    assert len(json.loads(printed)["next"]) == 4


def test_random_effects_go_with_batches(run, tmp_path):
    rt.simulate("psABBA()", [-3, 1], 8, 200.0, 1).table().write_csv(file := tmp_path / "events.csv")
    found = json.loads(run("fit", file, "--formula", "psABBA()", "--random", "--batch", 50, "--json")[1])
    assert set(found["random_sd"]) == {"sender", "receiver"} and found["states"]
