"""Experiment files, and the command that runs them."""

import hashlib
import json
from pathlib import Path

import pytest
import yaml

import seqprob as sp
from seqprob.experiments.config import read_experiment, shipped_experiments
from tests.experiments.texts import TEST, TRAIN, VALID, tagged

TINY = {"epochs": 1, "width": 8, "layers": 1, "states": 3, "classes": 5, "iterations": 2}
TEXTS = "--train train.txt --valid valid.txt --test test.txt"

pytestmark = pytest.mark.usefixtures("no_figures")


def shrunk(spec):
    """The same model with its sizes capped, once its own settings have proved valid."""
    if "class_path" not in spec:
        return spec
    kind, given = (
        getattr(sp, spec["class_path"].removeprefix("seqprob.")),
        spec.get("init_args", {}),
    )
    settings = kind(**given).settings()
    caps = {
        name: cap for name, cap in TINY.items() if isinstance(settings.get(name, ""), int | None)
    }
    given = {name: value for name, value in given.items() if name != "precision"}
    if "hidden" in given.get("options", {}):
        caps["options"] = given["options"] | {"hidden": 8}
    return spec | {"init_args": given | caps} | ({"seeds": 1} if "seeds" in spec else {})


@pytest.mark.parametrize("name", shipped_experiments())
def test_shipped_configs_run(name):
    settings = read_experiment(name)
    models = {row: shrunk(spec) for row, spec in settings["models"].items()}
    texts = [TRAIN[:100], VALID[:20], TEST[:20]]
    texts = map(tagged, texts) if "tags" in settings else texts
    result = sp.compare(*texts, models, experiment=name, device="cpu", samples=0, output=None)
    assert [row.error or row.unranked for row in result.rows] == [None] * len(result.rows)


def test_the_manuals_experiment_is_valid(write):
    page = (Path(__file__).parents[2] / "docs/comparing.md").read_text("utf-8")
    example = page.split("```yaml\n")[1].split("```")[0]
    assert "with a cache" in read_experiment(write("e.yaml", example))["models"]


def test_the_table_of_smoothers_lacks_only_the_one_without_probabilities():
    from seqprob.models.ngram.smoothers.registry import BY_NAME

    (spec,) = read_experiment("configs/smoothers.yaml")["models"].values()
    assert set(BY_NAME) - set(spec["sweep"]["smoothing"]) == {"stupid_backoff"}


def test_shipped_configs_are_found_from_any_folder_unless_it_has_its_own(command, write):
    shipped = read_experiment("smoothers")
    assert read_experiment("configs/smoothers.yaml") == shipped
    write("smoothers.yaml", "seed: 1")
    assert read_experiment("smoothers.yaml") == {"seed": 1}


def test_the_command_line_overrides_the_file_and_adds_saved_models(command, write):
    sp.NGramLM(3).fit(TRAIN).save("lm.arpa.gz")
    settings = "{order: 2, smoothing: {name: add_alpha, alpha: 1e-2}}"
    lines = [
        "\ufefftrain: missing.txt",
        "test: test.txt",
        "max-size: 90",
        "models:",
        f"  no: {{class_path: seqprob.NGramLM, init_args: {settings}}}",
    ]
    write("e.yaml", "\r\n".join(lines))
    status, out, _ = command("e.yaml lm.arpa.gz --train train.txt --json")
    model = sp.NGramLM(2, {"name": "add_alpha", "alpha": 0.01})
    expected = sp.compare("train.txt", None, "test.txt", [model], max_size=90).best.report
    mine, saved = json.loads(out)["models"]
    assert (status, mine["name"], saved["name"]) == (0, "no", "lm.arpa.gz")
    assert mine["perplexity"] == pytest.approx(expected.perplexity)
    assert {mine["rank"], saved["rank"]} == {1, 2}


def test_the_resolved_config_repeats_the_experiment(command, write):
    write(
        "e.yaml",
        """
        seeds: 2
        models:
          n:
            class_path: NGramLM
            init_args: {smoothing: {name: add_alpha}}
            sweep: {smoothing.alpha: [0.1, 0.5]}
          h: {class_path: HMM, init_args: {states: 2, iterations: 2}}
          both: {mix: [n, h]}
        """,
    )
    first = json.loads(command(f"e.yaml {TEXTS} --output out --json")[1])["models"]
    resolved = yaml.safe_load(Path("out/resolved.yaml").read_text())
    assert resolved["models"]["n (smoothing.alpha=0.5)"]["init_args"]["order"] == 3
    record = resolved["provenance"]
    checksum = hashlib.sha256(Path("train.txt").read_bytes()).hexdigest()
    assert (record["files_sha256"]["train.txt"], "torch" in record["versions"]) == (checksum, True)
    second = sp.compare("out/resolved.yaml", output="out")
    assert [row.value for row in second.rows] == pytest.approx([m["perplexity"] for m in first])
    assert [(row.reused, len(row.seed_values)) for row in second.rows[2:]] == [(True, 2)] * 2


def test_a_failed_row_is_printed_with_the_rest_and_sets_the_status(command, write):
    write("e.yaml", "models: {n: {class_path: NGramLM, sweep: {order: [0, 2]}}}")
    status, out, err = command(f"e.yaml {TEXTS} --format markdown")
    assert (status, out.count("\n| n (order")) == (2, 2)
    assert "1 of 2 models failed" in err


def test_a_tagged_file_gets_taggers(command, monkeypatch):
    from seqprob.experiments.planning import TAGGERS

    monkeypatch.delitem(TAGGERS, "CRF")
    sp.Corpus.from_sentences(tagged(TRAIN)).write("train.conllu")
    result = json.loads(command("--train train.conllu --json")[1])
    assert [row["accuracy"] > 0.5 for row in result["models"]] == [True] * 3


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "not an experiment"),
        ("models: {a: [", "e.yaml, line"),
        ("seed: &a [*a]", "more than 100,000 values"),
        pytest.param("seed: " + "[" * 600, "nested too deeply", id="deep"),
        ("modles: {}", "did you mean models"),
        ("models: {}", "no models"),
        ("protocol: streaming", "sentence or stream"),
        ("learning_curve: [50]", "learning_curve"),
        ("models:\n  a: x.arpa\n  a: y.arpa", "line 3: 'a' is given twice"),
        ("models: {a: {class_path: NGramLM, init_args: {ordre: 2}}}", "did you mean order"),
        ("models: {a: {class_path: NGramLM, order: 2}}", "no key 'order'"),
        ("models: {a: {class_path: NGramLM, sweep: {order: 2}}}", "list of values"),
        ("models: {a: {class_path: NGramLM, sweep: {order: [2, 2]}}}", "two models"),
        pytest.param(
            f"models: {{a: {{class_path: HMM, sweep: {{seed: &n {[*range(101)]}, states: *n}}}}}}",
            "10,201 combinations",
            id="vast",
        ),
        ("models: {a: {class_path: NGramLM, seeds: 2}}", "no seed"),
        ("models: {a: {class_path: NGramLM, init_args: {order: 0}}}", "order must"),
        ("models: {a: {class_path: nowhere.Model}}", "cannot import"),
        ("models: {a: {class_path: pathlib.Path}}", "not a language model"),
        ("models: {a: {mix: [b]}}", "no model 'b'"),
        ("models: {a: {mix: [a]}}", "contains itself"),
        ("models: {a: null}", "neither"),
        ("models: !!python/object/apply:os.getcwd []", "constructor"),
    ],
)
def test_a_mistake_is_one_line_before_any_fit(command, write, text, message):
    write("e.yaml", text)
    status, out, err = command(f"e.yaml {TEXTS} --output out")
    assert (status, out, err.count("\n"), Path("out").exists()) == (2, "", 1, False)
    assert message in err


def test_results_never_replace_an_input(command, write):
    write("table.md", "\n".join(TRAIN))
    assert "also an input" in command("--train table.md --output .")[2]
