import json


def test_commands_read_a_column_of_many_files(cli, write, tmp_path):
    (tmp_path / "rows").mkdir()
    lines = (tmp_path / "train.txt").read_text().split("\n")
    for part in range(4):
        rows = [json.dumps({"id": 0, "body": line}) for line in lines[100 * part :][:100]]
        write(f"rows/{part}.jsonl", "\n".join(rows))
    assert cli("fit ngram train.txt --output a").status == 0
    assert cli("fit ngram rows --column body --output b").status == 0
    for command in ("eval", "score"):
        assert cli(f"{command} b rows/*.jsonl --column body") == cli(f"{command} a train.txt")
    assert "--column" in cli("eval a rows").err
    assert "also an input" in cli("fit ngram rows --column body --output rows/2.jsonl").err


def test_an_arpa_file_in_another_encoding_names_its_own_option(cli, write, tmp_path):
    write("latin.arpa", (tmp_path / "a0.arpa").read_text().replace("\tb", "\té").encode("latin-1"))
    assert "--model-encoding" in cli("score latin.arpa").err


def test_a_command_never_reads_its_own_output(cli, tmp_path, monkeypatch):
    with (tmp_path / "scores.txt").open("w") as file, monkeypatch.context() as patch:
        patch.setattr("sys.stdout", file)
        assert "scores.txt is also the output" in cli("eval a0.arpa *.txt").err
