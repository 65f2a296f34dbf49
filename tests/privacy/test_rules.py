"""Each rule catches its one example and leaves its other."""

import random
import re
import string

import pytest

from hermes_observability.model import attributes as attr
from hermes_observability.model.measurements import measure
from hermes_observability.model.metrics import SECRETS_MASKED
from hermes_observability.model.spans import GUESS
from hermes_observability.privacy import search
from hermes_observability.privacy.rules.grades import HARMLESS, Grade, grade
from hermes_observability.privacy.rules.names import NAMES
from hermes_observability.privacy.rules.places import LINKS, PLACES, ROWS, SETTINGS
from hermes_observability.privacy.rules.shapes import SHAPES
from support.commands import ago
from support.secret_samples import SECRETS, forms, leaks, mixed_samples, redact, spoilt
from support.spans import make_span

ALPHABETS = {
    "§": string.ascii_letters + string.digits,
    "¤": string.ascii_uppercase + string.digits,
    "¶": "0123456789abcdef",
}


def key(recipe):
    dice = random.Random(1)
    filled = re.sub(r"([§¤¶])(\d+)", lambda part: "".join(dice.choices(ALPHABETS[part[1]], k=int(part[2]))), recipe)
    return filled.replace("…", "x" * 40)


@pytest.mark.parametrize("shape", SHAPES, ids=lambda shape: shape.catches)
def test_a_shape(shape):
    masked, kinds = redact(f"a {key(shape.catches)} z")
    assert kinds == [shape.kind] and masked.endswith("] z")
    assert redact(key(shape.leaves))[1] == []


@pytest.mark.parametrize("rule", [*NAMES, *LINKS, *PLACES, *ROWS, *SETTINGS], ids=lambda rule: rule.catches)
def test_a_name_or_a_place(rule):
    caught, left = (example.replace("§", SECRETS[0]) for example in (rule.catches, rule.leaves))
    for text in forms(caught)[: 1 if rule in SETTINGS else None]:
        masked, kinds = redact(text)
        assert kinds and SECRETS[0][:6] not in masked and SECRETS[0][-6:] not in masked
    assert [text for text in forms(left) if redact(text)[1]] == []


@pytest.mark.parametrize("link", LINKS, ids=lambda link: link.catches)
def test_a_links_example_is_caught_by_that_link(link):
    text = link.catches.replace("§", SECRETS[0])
    assert any(re.match(link.after, text[name.end() :]) for name in re.finditer(r"(?i)password|key|secret|密码", text))


@pytest.mark.parametrize("place", PLACES, ids=lambda place: place.catches)
def test_a_places_example_is_caught_by_that_place(place, monkeypatch):
    text = place.catches.replace("§", SECRETS[0])
    monkeypatch.setattr(search, "_beside_names", lambda *_: [])
    monkeypatch.setattr(
        search, "_PLACES", {word: [each for each in places if each is place] for word, places in search._PLACES.items()}
    )
    assert place.kind in [finding.kind for finding in search.find_secrets(text)]


@pytest.mark.parametrize(("pattern", "example"), HARMLESS, ids=lambda text: text[:12])
def test_a_harmless_value(pattern, example):
    assert re.fullmatch(pattern, example) and grade(example) is Grade.HARMLESS
    assert not any(re.fullmatch(pattern, secret) for secret in SECRETS)


@pytest.mark.parametrize("alphabet", [*ALPHABETS.values(), string.ascii_lowercase + string.digits])
def test_nearly_every_generated_key_is_graded_random(alphabet):
    dice = random.Random(0)
    grades = [grade("".join(dice.choices(alphabet, k=dice.randint(16, 40)))) for _ in range(1000)]
    assert grades.count(Grade.RANDOM) >= 980 and min(grades) >= Grade.WORD


@pytest.mark.parametrize(
    ("template", "value"),
    [
        ("*:*:*:app:§", "swordfish"),
        ("# prod\n10.0.0.5:5432:*:app.ro:§\n", r"a1\:b2c3"),
        ("echo 'db:6432:shop:app:§' >> .pgpass", "hunter22"),
        ("const token = '§';", "pVQceSgtqdbi"),
        ("API_KEY=§", "MzwUvXoLivhF"),
    ],
)
def test_a_value_that_is_weak_or_has_no_digit_is_masked_whole(template, value):
    assert re.sub(r"\[masked:\w+\]", "§", redact(template.replace("§", value))[0]) == template


def test_what_is_only_near_a_name_is_a_guess():
    assert redact(f"I put the key for the shop here, {SECRETS[0]}, so use that API key.")[1] == [GUESS]
    assert redact(f"The API key is this. API_KEY={SECRETS[0]}")[1] == ["api_key"]


def test_nearly_all_mixed_secrets_are_masked_and_nearly_all_look_alikes_are_left():
    secrets, look_alikes = mixed_samples("mixed_secrets.txt"), mixed_samples("look_alikes.txt")
    assert len([sample for sample in secrets if leaks(sample, SECRETS[:1])]) <= len(secrets) * 0.03
    assert len(list(filter(spoilt, look_alikes))) <= len(look_alikes) * 0.04


def test_a_mask_is_no_name_of_a_secret():
    assert redact(f"[masked:password] {SECRETS[0]}")[1] == []


def test_a_guess_raises_no_alarm(home):
    notes = {attr.MASKED: [f"{GUESS}@output"]}
    span = make_span(start_ns=ago(5), attributes=notes)
    home.record([span])
    assert GUESS in home.run("secrets").out and "secret" not in home.run("watch", "--dry-run").out
    assert SECRETS_MASKED not in [each[0] for each in measure(span)]
