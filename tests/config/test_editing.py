import stat
from io import StringIO

import pytest
import yaml
from dotenv import dotenv_values
from hypothesis import given, settings
from hypothesis import strategies as st

from hermes_observability.config.config_file import Edit, edited
from hermes_observability.config.env_file import with_variables
from hermes_observability.config.files import Refused, replace_file

EDIT = Edit("tempo", {"type": "otlp", "endpoint": "http://localhost:4318"})
HEAD = """\
# My agent
model:   {default: 'small',  api_key: "x"}   # odd spacing
toolsets:
- file
flag: yes
flag: off
"""
TAIL = """
# The terminal
terminal:
        cwd: ~
"""
SECTION = """\
plugins:  # mine
    enabled:
      - notes  # keep
"""
ADDED = """\
      - hermes-observability
    entries:
        hermes-observability:
            settings:
                destinations:
                    tempo:
                        type: otlp
                        endpoint: http://localhost:4318
"""


def destinations(text):
    return yaml.safe_load(text)["plugins"]["entries"]["hermes-observability"]["settings"]["destinations"]


@pytest.mark.parametrize(("bom", "newline"), [("", "\n"), ("\ufeff", "\r\n")])
def test_config_gains_lines_and_changes_none(bom, newline):
    before, after = (bom + (HEAD + middle + TAIL).replace("\n", newline) for middle in (SECTION, SECTION + ADDED))
    assert edited(before, EDIT) == after
    assert edited(after, EDIT) == after


@pytest.mark.parametrize(
    "text",
    [
        "",
        "# only a comment",
        "model: x",
        "plugins:\n",
        "plugins: {}\n",
        "---\nplugins:\n  enabled: []\n  entries:\n...\n",
        '{\n  "plugins": {"enabled": ["a"]},\n  "price": 1.0e-05\n}',
        "shared: &shared {a: yes}\nplugins:\n  entries: {other: *shared}\n",
        "plugins:\n  disabled:\n  - hermes-observability\n  # about the entries\n  entries: {}\n",
    ],
)
def test_config_of_any_shape_gets_the_entry_and_keeps_its_comments(text):
    after = edited(text, EDIT)
    assert destinations(after) == {"tempo": EDIT.entry}
    plugins = yaml.safe_load(after)["plugins"]
    assert "hermes-observability" in set(plugins["enabled"]) - set(plugins.get("disabled", ()))
    assert all(line.strip() in after for line in text.splitlines() if "#" in line)


def test_words_that_yaml_would_misread_stay_text():
    entry = {"project": "no", "headers": {"x-mlflow-experiment-id": "0", "x-scope-orgid": "1:30"}}
    assert destinations(edited("", Edit("on", entry))) == {"on": entry}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("key: canary\n  broken: [", "near line 2"),
        ("- a list", "not a mapping"),
        ("plugins:\n  enabled: notes", "must be a list"),
        ("other: &names [a]\nplugins:\n  enabled: *names", "an anchor"),
    ],
)
def test_config_that_cannot_be_edited_safely_is_refused(text, cause):
    with pytest.raises(Refused, match=cause) as refusal:
        edited(text, EDIT)
    assert "canary" not in str(refusal.value)


def test_env_keeps_comments_order_and_line_ends():
    before = "\ufeff# keys\r\nexport A = 'old # x'  # mine\r\n\r\n#B=off\r\nC=\"two\r\nA=lines\"\r\nD=1"
    after = '\ufeff# keys\r\nexport A=new  # mine\r\n\r\n#B=off\r\nC="two\r\nA=lines"\r\nD=1\r\nB="a b"\r\n'
    assert with_variables(before, {"A": "new", "B": "a b", "D": "1"}) == after


@pytest.mark.parametrize("before", ["\ufeff", "\ufeffA=old\n", "\ufeffA=new\n"])
def test_env_loses_a_byte_order_mark_that_would_hide_our_variable_from_hermes(before):
    assert with_variables(before, {"A": "new"}) == "A=new\n"


@settings(max_examples=60)
@given(st.text(st.characters(min_codepoint=32, max_codepoint=126), min_size=1).filter(lambda text: "${" not in text))
def test_env_gives_back_any_value_whatever_stood_there(value):
    try:
        text = with_variables("A=first\nB=2\nA=\n", {"A": value})
    except Refused:
        assert value.endswith("\\")  # which dotenv cannot always read back
    else:
        assert dotenv_values(stream=StringIO(text)) == {"A": value, "B": "2"}


def test_env_refuses_a_value_that_would_be_expanded():
    with pytest.raises(Refused):
        with_variables("", {"A": "${HOME}"})


def test_a_replaced_file_keeps_its_mode_and_its_link(tmp_path):
    real, link, new = tmp_path / "real", tmp_path / "link", tmp_path / "new"
    real.write_text("old")
    real.chmod(0o640)
    link.symlink_to(real)
    for path in (link, new):
        replace_file(path, b"new")
    assert link.is_symlink() and real.read_text() == "new"
    assert [stat.S_IMODE(path.stat().st_mode) for path in (real, new)] == [0o640, 0o600]
    assert sorted(tmp_path.iterdir()) == [link, new, real]
