"""From flags and answers to a destination's entry and its variables."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import partial
from pathlib import Path
from urllib.parse import quote

from hermes_observability.config.discovery import destination_type
from hermes_observability.config.files import Refused
from hermes_observability.config.profile import Profile
from hermes_observability.config.questions import Questions, say
from hermes_observability.config.settings import variable
from hermes_observability.health.setup.presets import PRESETS, Preset
from hermes_observability.langfuse.config import BASE_URL, PUBLIC_KEY, SECRET_KEY
from hermes_observability.langfuse.target import Target
from hermes_observability.model.destination import View
from hermes_observability.net.connection import Address, basic, parse_address, parse_headers, unquoted
from hermes_observability.otlp.environment import CAPTURE_CONTENT


@dataclass(frozen=True, slots=True)
class SetupOptions:
    """What the flags said. The rest is asked."""

    backend: str | None = None
    name: str | None = None
    address: str | None = None
    region: str | None = None
    public_key: str | None = None
    instance_id: str | None = None
    project: str | None = None
    capture: str | None = None
    key: str | None = field(default=None, repr=False)


@dataclass(slots=True)
class Proposal:
    """A destination that `setup` is about to save."""

    name: str
    preset: Preset
    entry: dict[str, object] = field(default_factory=dict)  # None removes a key
    variables: dict[str, str] = field(default_factory=dict, repr=False)


def propose(options: SetupOptions, profile: Profile, questions: Questions) -> Proposal:
    backend = _backend(options.backend) if options.backend else _ask_backend(questions)
    preset, name = PRESETS[backend], _name(options.name or ("audit" if backend == "file" else backend))
    _refuse_idle_flags(options, backend)
    proposal = Proposal(name, preset)
    if not preset.type:
        return proposal
    old = profile.settings.destinations.get(name, {})
    if str(old.get("type", preset.type)).strip().lower() != preset.type:
        raise Refused(f"`{name}` is a destination of another type. Give this one a --name of its own.")
    if preset.hint and questions.interactive:
        say(preset.hint)
    proposal.entry["type"] = preset.type
    fill = {"langfuse": _langfuse, "otlp": _otlp}.get(preset.type, _on_disk)
    fill(proposal, options, old, profile, questions)
    _refuse_others_variables(proposal, old, profile)
    if not old:
        _inherit(proposal, {**profile.env, **proposal.variables})
    if options.capture:
        proposal.entry["capture"] = options.capture
    if "enabled" in old:
        proposal.entry["enabled"] = True
    return proposal


def _refuse_others_variables(proposal: Proposal, old: Mapping[str, object], profile: Profile) -> None:
    """`a-b` and `A_B` give the same variable, and the one would then send the other's key to its own host."""
    new = [name for name in proposal.variables if name.startswith("HERMES_TRACE_") and name not in old.values()]
    for other, entry in profile.settings.destinations.items():
        if taken := next((name for name in new if name in entry.values()), None):
            raise Refused(f"{taken} holds the key of `{other}`. Give this destination another --name.")


def _inherit(proposal: Proposal, env: Mapping[str, str]) -> None:
    """An entry overrides the variables for its place, and must not send more than they allowed."""
    type, entry = proposal.preset.type, proposal.entry
    if type not in ("langfuse", "otlp"):
        return
    ours = destination_type(type).from_settings(proposal.name, _present(entry), env).specs
    for implied in destination_type(type).from_environment(env).specs:
        if any(spec.address == implied.address for spec in ours):
            asked = variable(env, "HERMES_LANGFUSE_CAPTURE" if type == "langfuse" else CAPTURE_CONTENT)
            limits = {
                "capture": "metadata" if asked and implied.view.capture == "metadata" else None,
                "sample_rate": implied.sample_rate if implied.sample_rate < 1 else None,
                "max_chars": max(100, chars) if (chars := implied.view.max_chars) != View().max_chars else None,
            }
            entry |= _present(limits)
            if isinstance(target := implied.options, Target):
                entry |= _present({"environment": target.environment, "release": target.release})


def _present(entry: Mapping[str, object]) -> dict[str, object]:
    return {key: value for key, value in entry.items() if value is not None}


def _ask_backend(questions: Questions) -> str:
    if questions.interactive:
        for number, (name, preset) in enumerate(PRESETS.items(), 1):
            say(f"{number:>3}  {name:<14}{preset.title}{'' if preset.tried else ' (untried)'}")
    return questions.text("Backend", f"one of {', '.join(PRESETS)}", read=_backend)


def _backend(typed: str) -> str:
    name = re.sub(r"[\s_]+", "-", unquoted(typed).lower())
    name = {str(number): each for number, each in enumerate(PRESETS, 1)}.get(name, name)
    if name not in PRESETS:
        close = get_close_matches(name, PRESETS, n=1)
        raise Refused(
            f"That is not a backend. {f'Did you mean {close[0]}?' if close else 'Give ' + ', '.join(PRESETS)}"
        )
    return name


def _name(typed: str) -> str:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]{0,30}", name := unquoted(typed)):
        raise Refused("--name takes up to 31 letters, digits, - and _, with a letter first.")
    return name


def _refuse_idle_flags(options: SetupOptions, backend: str) -> None:
    preset = PRESETS[backend]
    fits = {
        "--address": (options.address, preset.type),
        "--capture": (options.capture, preset.type),
        "--region": (options.region, preset.regions),
        "--public-key": (options.public_key, backend == "langfuse"),
        "--instance-id": (options.instance_id, backend == "grafana-cloud"),
        "--project": (options.project, backend in ("phoenix", "mlflow", "tempo")),
        "A key": (options.key, preset.key),
    }
    for flag, (given, applies) in fits.items():
        if given and not applies:
            raise Refused(f"{flag} does not apply to {backend}.")


def _address(options: SetupOptions, preset: Preset, current: object, questions: Questions) -> str:
    read = partial(_url, preset)
    if options.region and unquoted(options.region).lower() not in preset.regions:
        raise Refused(f"--region takes {', '.join(preset.regions)}. For any other place, give --address.")
    if typed := options.address or options.region:
        return read(typed)
    question = f"Region ({', '.join(preset.regions)}) or your own address" if preset.regions else "Address"
    return questions.text(question, "--address", str(current or preset.address or next(iter(preset.regions), "")), read)


def _url(preset: Preset, typed: str) -> str:
    text = unquoted(typed)
    if preset.regions and re.fullmatch(r"[A-Za-z]{2,5}", text) and text.lower() not in preset.regions:
        raise Refused(f"That is neither a URL nor one of {', '.join(preset.regions)}.")
    text = preset.regions.get(text.lower(), text)
    try:
        address = parse_address(text)
    except ValueError as error:
        raise Refused(f"The address will not do. {error}") from None
    if address.headers or address.query:
        raise Refused("The address has a login or a query, which may be secret. Leave that out, and give it as a key.")
    return text if address.grpc else address.origin + address.path


def _variable_name(name: str, suffix: str) -> str:
    return f"HERMES_TRACE_{name.upper().replace('-', '_')}_{suffix}"


def _key(typed: str) -> str:
    """Also from a whole line pasted out of a backend's .env snippet."""
    key = unquoted(re.sub(r"^(export\s+)?[A-Z][A-Z_]*_(KEY|TOKEN|HEADERS)\s*=\s*", "", unquoted(typed)))
    if not (key.isascii() and key.isprintable()):
        raise Refused("The key has a line break, or a character that is not ASCII. Copy it again.")
    return key


def _langfuse(
    proposal: Proposal, options: SetupOptions, old: Mapping[str, object], profile: Profile, ask: Questions
) -> None:
    """The usual variables where they are free, since Hermes keeps those from the agent's shell."""
    env, others = profile.env, [each for name, each in profile.settings.destinations.items() if name != proposal.name]
    taken = any(str(each.get("type")).lower() == "langfuse" and not each.get("secret_key_env") for each in others)
    usual = not taken and not old.get("secret_key_env") and (proposal.name == "langfuse" or bool(old))
    public_names, secret_names = (
        names if usual and not old.get(setting) else (str(old.get(setting) or _variable_name(proposal.name, suffix)),)
        for names, setting, suffix in (
            (PUBLIC_KEY, "public_key_env", "PUBLIC_KEY"),
            (SECRET_KEY, "secret_key_env", "SECRET_KEY"),
        )
    )
    current = old.get("base_url") or (variable(env, *BASE_URL) if usual or old else None)
    address = _address(options, proposal.preset, current, ask)
    stored_public = variable(env, *public_names) or ""
    if stored_public.startswith("sk-"):  # swapped, and a default is shown
        stored_public = ""
    public = _key(options.public_key or ask.text("Public key", "--public-key", stored_public))
    stored = variable(env, *secret_names) or ""
    secret = _key(options.key or ask.secret(proposal.preset.key, needed=True, stored=bool(stored))) or stored
    proposal.variables = {public_names[0]: public, secret_names[0]: secret}
    if usual:  # else the keys alone would describe a second destination, in Langfuse's Cloud
        proposal.variables[BASE_URL[0]] = address
    else:
        proposal.entry |= {"public_key_env": public_names[0], "secret_key_env": secret_names[0]}
    if not usual or old.get("base_url"):
        proposal.entry["base_url"] = address


def _otlp(
    proposal: Proposal, options: SetupOptions, old: Mapping[str, object], profile: Profile, ask: Questions
) -> None:
    preset, entry = proposal.preset, proposal.entry
    entry["endpoint"] = address = _address(options, preset, old.get("endpoint"), ask)
    entry |= {key: value for key, value in preset.entry.items() if key not in old}
    before, now = _parsed(old.get("endpoint")), parse_address(address)
    if now.port == 4317 and "protocol" not in old:
        entry["protocol"] = "grpc"
    elif before and before.port == 4317 != now.port and old.get("protocol") == "grpc":
        entry["protocol"] = None
    if preset is PRESETS["mlflow"] and (options.project or not old.get("headers")):
        experiment = options.project or ask.text("Experiment id", "--project", "0")
        entry["headers"] = {"x-mlflow-experiment-id": unquoted(experiment)}
    elif options.project:
        project = unquoted(options.project)
        entry |= {"headers": {"x-scope-orgid": project}} if preset is PRESETS["tempo"] else {"project": project}
    # A key that was given for one host is not sent to another unasked.
    held = variable(profile.env, str(old.get("headers_env")))
    stored = before is not None and before.host == now.host and bool(held)
    if key := _key(options.key or ask.secret(preset.key, needed=preset.key_needed, stored=stored)):
        entry["headers_env"] = name = _variable_name(proposal.name, "HEADERS")
        proposal.variables[name] = _headers(preset, key, options, ask)
    elif not stored and "headers_env" in old:
        entry["headers_env"] = None


def _parsed(address: object) -> Address | None:
    try:
        return parse_address(str(address or ""))
    except ValueError:
        return None


def _headers(preset: Preset, key: str, options: SetupOptions, ask: Questions) -> str:
    """Backends also show whole headers for copying, so those are taken in place of a bare key."""
    if preset.header and not key.lower().startswith(preset.header.partition("=")[0]):
        if preset is PRESETS["grafana-cloud"]:
            instance = unquoted(options.instance_id or ask.text("Instance id", "--instance-id"))
            key = basic(instance, key).removeprefix("Basic ")
        key = preset.header.format(quote(key.removeprefix("Bearer "), safe="=+/"))
    try:
        headers = parse_headers(key)
    except ValueError as error:
        raise Refused(f"The headers will not do. {error}") from None
    return ",".join(f"{name}={quote(value, safe='=+/')}" for name, value in headers.items())


def _on_disk(
    proposal: Proposal, options: SetupOptions, old: Mapping[str, object], profile: Profile, ask: Questions
) -> None:
    relay, atif = proposal.preset.type == "relay", old.get("atif")
    current = (atif.get("directory") if isinstance(atif, Mapping) else None) if relay else old.get("path")
    default = str(current or proposal.preset.address or profile.directory / "audit.jsonl")
    path = unquoted(options.address or ask.text("Folder" if relay else "File", "--address", default))
    if "://" in path:
        raise Refused("This destination takes a path on this machine, not a URL.")
    if not path.startswith(("~", "${")):
        path = str(Path(path).absolute()) + (os.sep if path.endswith(("/", os.sep)) and not relay else "")
    proposal.entry |= {"atif": {"directory": path}} if relay else {"path": path}
