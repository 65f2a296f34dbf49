"""Advice: toolsets and MCP servers whose definitions every call carries, and that the agent never calls."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from hermes_observability._util.units import counted
from hermes_observability.hermes.commands import hermes_command, set_toolsets_command
from hermes_observability.hermes.cron_jobs import CronJob
from hermes_observability.hermes.toolsets import NO_MCP, list_name
from hermes_observability.journal.prompt_use import Scope
from hermes_observability.model.spans import Json
from hermes_observability.reports.context.pieces import Piece
from hermes_observability.reports.context.report import Advice
from hermes_observability.reports.context.survey import Survey
from hermes_observability.reports.findings import listed

#: A toolset or an MCP server: the kind and the name of its part.
Source = tuple[str, str]


@dataclass(frozen=True)
class _Audience:
    """The scopes that read one list of toolsets."""

    name: str  # the list's key in `platform_toolsets`
    scopes: Sequence[Scope]  # those in the survey
    history: Sequence[Scope]  # those in the whole journal
    job: CronJob | None = None  # where the list is, or is to become, a job's own


def advise(found: Survey) -> Iterator[Advice]:
    offering = [scope for scope, tally in found.tallies.items() if tally.offer and tally.offer.definitions]
    if not offering:
        return
    servers = {source for source in _offered(found, offering) if _can_switch_off(found, source)}
    servers -= _used(found, list(found.used))
    for source in sorted(servers):
        yield _server_advice(found, source, [scope for scope in offering if source in _offered(found, [scope])])
    for audience in _audiences(found, offering):
        if unused := _unused(found, audience) - servers:
            yield _list_advice(found, audience, unused)


def _audiences(found: Survey, offering: Sequence[Scope]) -> Iterator[_Audience]:
    """Cron jobs share the platform's list while the same toolsets would do for all of them."""
    jobs = found.jobs
    for name in sorted({list_name(scope.platform) for scope in offering} - {""}):
        scopes = [scope for scope in offering if list_name(scope.platform) == name]
        history = [scope for scope in found.used if list_name(scope.platform) == name]
        shared = _Audience(name, [scope for scope in scopes if not scope.cron_job], history)
        own = [_Audience(name, [scope], [scope], job) for scope in scopes if (job := jobs.get(_job_id(found, scope)))]
        plain = [each for each in own if each.job and not each.job.toolsets]
        together = replace(shared, scopes=[*shared.scopes, *(each.scopes[0] for each in plain)])
        all_seen = len(plain) == sum(not job.toolsets for job in jobs.values())
        if all_seen and all(_unused(found, each) == _unused(found, together) for each in plain):
            shared, own = together, [each for each in own if each not in plain]
        yield from (each for each in (shared, *own) if each.scopes)


def _job_id(found: Survey, scope: Scope) -> str:
    offer = found.tallies[scope].offer
    return (offer and offer.job_id) or ""


def _source(piece: Piece) -> Source | None:
    if piece.kind == "system":
        return ("toolset", piece.detail) if piece.detail else None
    return (piece.kind, piece.name) if piece.kind in ("toolset", "mcp_server") else None


def _offered(found: Survey, scopes: Sequence[Scope]) -> set[Source]:
    offers = filter(None, (found.tallies[scope].offer for scope in scopes))
    return {
        source for offer in offers for piece in offer.tokens if piece.kind != "system" and (source := _source(piece))
    }


def _used(found: Survey, scopes: Sequence[Scope]) -> set[Source]:
    tools = {tool for scope in scopes for tool in found.used[scope].tools}
    servers = {tool: found.toolsets.server_of(tool) for tool in tools}
    return {
        ("mcp_server", server) if server else ("toolset", found.toolsets.toolset_of(tool))
        for tool, server in servers.items()
    }


def _can_switch_off(found: Survey, source: Source) -> bool:
    """Switching off the only server that a list names would give that platform all the others."""
    kind, name = source
    return kind == "mcp_server" and name in found.toolsets.servers and not found.toolsets.named_in_a_list(name)


def _list(found: Survey, audience: _Audience) -> list[str] | None:
    return (
        list(audience.job.toolsets) if audience.job and audience.job.toolsets else found.toolsets.listed(audience.name)
    )


def _unused(found: Survey, audience: _Audience) -> set[Source]:
    """Without those that the settings have dropped since, or that only a command line's --toolsets brought."""
    toolsets, names = found.toolsets, _list(found, audience)
    open_ended = names is None or any(map(toolsets.is_bundle, names))

    def is_on(kind: str, name: str) -> bool:
        if kind == "mcp_server":
            return name in _servers_on(found, names or [])
        return toolsets.can_disable(name) and (open_ended or name in (names or ()) or toolsets.from_plugin(name))

    return {source for source in _offered(found, audience.scopes) - _used(found, audience.history) if is_on(*source)}


def _servers_on(found: Survey, names: Sequence[str]) -> list[str]:
    named = [server for server in found.toolsets.servers if server in names]
    return [] if NO_MCP in names else named or found.toolsets.servers


def _list_advice(found: Survey, audience: _Audience, unused: Collection[Source]) -> Advice:
    toolsets, names = found.toolsets, _list(found, audience)
    dropped, plain = {name for _, name in unused}, [name for name in names or () if not toolsets.is_bundle(name)]
    if names is None or len(plain) < len(names):
        offered = _offered(found, audience.scopes) | _used(found, audience.history)
        plain += sorted(name for kind, name in offered if kind == "toolset" and toolsets.can_disable(name))
    kept = [name for name in dict.fromkeys(plain) if name not in dropped]
    has_servers = any(kind == "mcp_server" for kind, _ in unused)
    if has_servers:
        servers = [server for server in _servers_on(found, names or []) if server not in dropped]
        kept = list(dict.fromkeys([*kept, *(servers or [NO_MCP])]))
    where = f"in the cron job {audience.scopes[0].cron_job}" if audience.job else f"on {audience.name}"
    kinds = Counter("toolset" if kind == "toolset" else "MCP server" for kind, _ in unused)
    what = listed([counted(count, noun) for noun, count in sorted(kinds.items(), reverse=True)])
    advice = _advice(found, "unused_toolsets", f"Turn off {what} never used {where}", unused, audience)
    if audience.job:  # to a job, an empty list means the platform's
        return replace(advice, command=set_toolsets_command(found.home, audience.job.id, kept or [NO_MCP]))
    config: dict[str, Json] = {"platform_toolsets": {audience.name: kept}}
    if plugins := sorted(name for kind, name in unused if kind == "toolset" and toolsets.from_plugin(name)):
        known = toolsets.listed(audience.name, "known_plugin_toolsets") or []
        config["known_plugin_toolsets"] = {audience.name: list(dict.fromkeys([*known, *plugins]))}
    command = hermes_command(found.home, "tools", "disable", "--platform", audience.name, *sorted(dropped))
    usable = not has_servers and toolsets.has_command(audience.name)
    return replace(advice, config=config, command=command if usable else None)


def _server_advice(found: Survey, source: Source, scopes: Sequence[Scope]) -> Advice:
    name = source[1]
    title = f"Turn off the MCP server {name}, which was never used"
    advice = _advice(found, "unused_mcp_server", title, [source], _Audience("", scopes, list(found.used)))
    command = hermes_command(found.home, "config", "set", f"mcp_servers.{name}.enabled", "false")
    return replace(advice, config={"mcp_servers": {name: {"enabled": False}}}, command=None if "." in name else command)


def _advice(found: Survey, kind: str, title: str, sources: Collection[Source], audience: _Audience) -> Advice:
    """Each scope's calls save what its newest request spent on the sources, at what such tokens cost it."""
    tokens, calls, usd = defaultdict[Source, float](float), 0.0, 0.0
    for scope in audience.scopes:
        tally, count = found.tallies[scope], found.agents[scope].calls
        calls += count
        for piece, each in tally.offer.tokens.items() if tally.offer else ():
            if (source := _source(piece)) and source in sources:
                tokens[source] += each * count
                usd += each * count * tally.usd[piece] / (tally.tokens[piece] or 1)
    turns = sum(found.used[scope].turns for scope in audience.history)
    return Advice(
        kind=kind,
        title=title,
        evidence=[
            f"Every call carries {_sizes(tokens, calls)}.",
            f"The agent called none of these tools in {counted(turns, 'turn')}. It cannot once they are off.",
        ],
        saves_tokens_per_call=round(sum(tokens.values()) / calls),
        saves_tokens_per_month=round(sum(tokens.values()) * found.monthly),
        saves_usd_per_month=round(usd * found.monthly, 6) or None,
        turns=turns,
        example=next((offer.turn.root_id for scope in audience.scopes if (offer := found.tallies[scope].offer)), None),
    )


def _sizes(tokens: Mapping[Source, float], calls: float) -> str:
    largest = sorted(tokens, key=lambda source: -tokens[source])
    first, *rest = ((round(tokens[source] / calls), source[1]) for source in largest)
    return listed([f"{first[0]:,} tokens for {first[1]}", *(f"{size:,} for {name}" for size, name in rest)])
