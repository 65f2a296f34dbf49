"""Advice: toolsets and MCP servers whose definitions every call carries, and that the agent never calls."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from hermes_observability._util.units import counted
from hermes_observability.hermes.cron_jobs import CronJob
from hermes_observability.hermes.tool_bridge import BRIDGE_TOOLS
from hermes_observability.hermes.toolsets import ESSENTIAL, NO_MCP, OTHER, list_name
from hermes_observability.journal.prompt_use import Scope
from hermes_observability.model.spans import Json
from hermes_observability.reports.context.advice import ENOUGH_TURNS, Advice, joined
from hermes_observability.reports.context.pieces import Piece
from hermes_observability.reports.context.survey import Survey
from hermes_observability.reports.findings import grouped, listed

#: A toolset or an MCP server: the kind and the name of its part.
Source = tuple[str, str]

_ABILITIES = {
    "browser": "use a browser",
    "code_execution": "call its tools from a script",
    "computer_use": "control the desktop",
    "cronjob": "schedule jobs and reminders",
    "delegation": "start subagents",
    "file": "use its file tools",
    "image_gen": "make images",
    "todo": "keep a task list",
    "tts": "answer by voice",
    "vision": "look at images",
    "web": "search the web",
}


@dataclass(frozen=True)
class _Audience:
    """The scopes that read one list of toolsets."""

    name: str  # the list's key in `platform_toolsets`
    scopes: Sequence[Scope]  # those in the survey
    history: Sequence[Scope]  # those in the whole journal
    jobs: Sequence[CronJob] = ()
    job: CronJob | None = None  # where the list is, or is to become, a job's own

    @property
    def place(self) -> str:
        if self.job:
            return f"in the cron job {self.scopes[0].cron_job}"
        return "in cron jobs" if self.jobs else f"on {self.name}"


def advise(found: Survey) -> Iterator[Advice]:
    offering = [scope for scope, tally in found.tallies.items() if tally.offer and tally.offer.definitions]
    servers = _idle_servers(found, offering)
    if items := [_server_advice(found, source, offering) for source in sorted(servers)]:
        yield joined(items, f"Turn off {len(items)} MCP servers that were never used", found.tokens_per_call(items))
    unused = [(audience, _unused(found, audience) - servers) for audience in _audiences(found, offering)]
    if unused := [(audience, sources) for audience, sources in unused if sources]:
        yield _lists_advice(found, unused)


def _idle_servers(found: Survey, offering: Sequence[Scope]) -> set[Source]:
    """Those that every platform and job can spare."""
    servers = {source for source in _offered(found, offering) if _can_switch_off(found, source)}
    jobs = list(found.jobs.values())
    return {
        source
        for source in servers - _used(found, list(found.used))
        if not _called_for(found, jobs, source)
        and all(_turns_offered(found, each, source) >= ENOUGH_TURNS for each in _readers(found, offering, source))
    }


def _readers(found: Survey, offering: Sequence[Scope], source: Source) -> list[_Audience]:
    """Each platform and each job that is offered it."""
    scopes = [scope for scope in offering if source in _offered(found, [scope])]
    return [_Audience("", [scope], [scope]) for scope in scopes]


def _audiences(found: Survey, offering: Sequence[Scope]) -> Iterator[_Audience]:
    """Cron jobs share the platform's list while the same toolsets would do for all of them."""
    for name in sorted({list_name(scope.platform) for scope in offering} - {""}):
        scopes = [scope for scope in offering if list_name(scope.platform) == name]
        history = [scope for scope in found.used if list_name(scope.platform) == name]
        if name != "cron":
            yield _Audience(name, scopes, history)
            continue
        jobs = [job for job in found.jobs.values() if job.active]
        # A job that was renamed has a scope for each of its names.
        runs = [(job, [scope for scope in scopes if _job_id(found, scope) == job.id]) for job in jobs]
        own = [_Audience(name, its, its, [job], job) for job, its in runs if its]
        plain = [each for each in own if not each.jobs[0].toolsets]
        sharing = [job for job in found.jobs.values() if not job.toolsets]
        together = _Audience(name, [scope for each in plain for scope in each.scopes], history, sharing)
        all_seen = plain and {each.jobs[0].id for each in plain} == {job.id for job in sharing}
        if all_seen and all(_unused(found, each) == _unused(found, together) for each in plain):
            own = [together, *(each for each in own if each not in plain)]
        yield from (each for each in own if not _inherits_unknown_tools(found, each))


def _inherits_unknown_tools(found: Survey, audience: _Audience) -> bool:
    """Whether a job gets a plugin's tool whose toolset is not known here, which a list of its own would leave out."""
    if not audience.job or audience.job.toolsets:
        return False
    pieces = (piece for scope in audience.scopes for piece in found.tallies[scope].tokens)
    tools = {piece.detail for piece in pieces if piece.kind == "toolset"}
    tools |= {tool for scope in audience.history for tool in found.used[scope].tools}
    return any(_tool_source(found, tool) == ("toolset", OTHER) for tool in tools - BRIDGE_TOOLS)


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
    return {_tool_source(found, tool) for scope in scopes for tool in found.used[scope].tools}


def _tool_source(found: Survey, tool: str) -> Source:
    server = found.toolsets.server_of(tool)
    return ("mcp_server", server) if server else ("toolset", found.toolsets.toolset_of(tool))


def _can_switch_off(found: Survey, source: Source) -> bool:
    """Switching off the only server that a list names would give that platform all the others."""
    kind, name = source
    return kind == "mcp_server" and name in found.toolsets.servers and not found.toolsets.named_in_a_list(name)


def _list(found: Survey, audience: _Audience) -> list[str] | None:
    return (
        list(audience.job.toolsets) if audience.job and audience.job.toolsets else found.toolsets.listed(audience.name)
    )


def _unused(found: Survey, audience: _Audience) -> set[Source]:
    """What it can spare, without what the settings have dropped since, or only a command line's --toolsets brought."""
    toolsets, names = found.toolsets, _list(found, audience)
    open_ended = names is None or any(map(toolsets.is_bundle, names))

    def is_on(kind: str, name: str) -> bool:
        if kind == "mcp_server":
            return name in _servers_on(found, names or [])
        return toolsets.can_disable(name) and (open_ended or name in (names or ()) or toolsets.from_plugin(name))

    # A tool can be in several toolsets: without `web`, it is `browser` that brings web_search.
    tools = {tool for scope in audience.history for tool in found.used[scope].tools}
    borrowed = {tool for tool in tools if not is_on("toolset", toolsets.toolset_of(tool))}
    return {
        source
        for source in _offered(found, audience.scopes) - _used(found, audience.history)
        if is_on(*source)
        and source[1] not in ESSENTIAL
        and borrowed.isdisjoint(toolsets.tools_of(source[1]))
        and _turns_offered(found, audience, source) >= ENOUGH_TURNS
        and not _called_for(found, audience.jobs, source)
    }


def _turns_offered(found: Survey, audience: _Audience, source: Source) -> int:
    """All its turns in the journal, unless some that were read lacked the source, as if it had just been added."""
    tallies = [found.tallies[scope] for scope in audience.scopes]
    offered = sum(
        max((turns for piece, turns in tally.turns_with.items() if _source(piece) == source), default=0)
        for tally in tallies
    )
    always = offered == sum(tally.turns for tally in tallies)
    return sum(found.used[scope].turns for scope in audience.history) if always else offered


def _called_for(found: Survey, jobs: Sequence[CronJob], source: Source) -> bool:
    """By a job's prompt or skills. An MCP server's tools are looked for without its name before them."""
    offered = (piece for tally in found.tallies.values() for piece in tally.tokens if piece[:2] == source)
    tools = {piece.detail.rpartition("__")[2] for piece in offered} | found.toolsets.tools_of(source[1])
    return any(found.job_needs.calls_for(job, source[1], tools) for job in jobs)


def _servers_on(found: Survey, names: Sequence[str]) -> list[str]:
    named = [server for server in found.toolsets.servers if server in names]
    return [] if NO_MCP in names else named or found.toolsets.servers


def _kept(found: Survey, audience: _Audience, unused: Collection[Source]) -> list[str]:
    """Its list without those. A bundle is spelled out, with what it holds that is needed but cannot be had today."""
    toolsets, names = found.toolsets, _list(found, audience)
    dropped, plain = {name for _, name in unused}, [name for name in names or () if not toolsets.is_bundle(name)]
    if names is None or len(plain) < len(names):
        bundled = {tool for name in names or [f"hermes-{audience.name}"] for tool in toolsets.tools_of(name)}
        held = {("toolset", toolsets.toolset_of(tool)) for tool in bundled}
        needed = {each for each in held if each[1] in ESSENTIAL or _called_for(found, audience.jobs, each)}
        offered = _offered(found, audience.scopes) | _used(found, audience.history) | needed
        plain += sorted(name for kind, name in offered if kind == "toolset" and toolsets.can_disable(name))
    elif audience.job and not audience.job.toolsets:  # a platform gets plugins' toolsets unasked, and a job does not
        had = {name for kind, name in _offered(found, audience.scopes) if kind == "toolset"}
        plain += sorted(name for name in had if toolsets.from_plugin(name) and toolsets.can_disable(name))
    kept = [name for name in plain if name not in dropped]
    if any(kind == "mcp_server" for kind, _ in unused):
        kept += [server for server in _servers_on(found, names or []) if server not in dropped] or [NO_MCP]
    return list(dict.fromkeys(kept))


def _lists_advice(found: Survey, unused: Sequence[tuple[_Audience, Collection[Source]]]) -> Advice:
    """One item, in which jobs with the same list share a command. To a job, an empty list is the platform's."""
    lists = {each.job.id: ",".join(_kept(found, each, sources)) or NO_MCP for each, sources in unused if each.job}
    items = []
    for audience, sources in unused:
        advice = _advice(found, "unused_toolsets", sources, audience, audience.place)
        if audience.job:
            kept = lists[audience.job.id]
            jobs = [job for job in lists if lists[job] == kept]
            items.append(replace(advice, command=found.command("trace", "tune", *jobs, "--toolsets", kept)))
        else:
            items.append(_for_platform(found, advice, audience, sources))
    places = [audience.place for audience, _ in unused if not audience.job or len(lists) == 1]
    places += [f"in {len(lists)} cron jobs"] if len(lists) > 1 else []
    everything = {source for _, sources in unused for source in sources}
    title = f"Turn off {_how_many(everything)} never used {listed(places)}"
    texts = [_said_once(found, alike) for alike in grouped(unused, lambda each: frozenset(each[1])).values()]
    future = [" New cron jobs start without them too." for audience, _ in unused if audience.jobs and not audience.job]
    return replace(
        joined(items, title, found.tokens_per_call(items)),
        evidence=[sentence for each in texts for sentence in each.evidence],
        loses=" ".join(each.loses for each in texts) + "".join(future),
    )


def _said_once(found: Survey, alike: Sequence[tuple[_Audience, Collection[Source]]]) -> Advice:
    """The evidence and the loss for all the places that can spare the same sources."""
    audiences = [audience for audience, _ in alike]
    scopes = [scope for each in audiences for scope in each.scopes]
    history = [scope for each in audiences for scope in each.history]
    places = [each.place for each in audiences if not each.job]
    if jobs := [each.scopes[0].cron_job for each in audiences if each.job]:
        places.append(f"in the cron job{'s' * (len(jobs) > 1)} {listed(jobs)}")
    return _advice(found, "unused_toolsets", alike[0][1], _Audience("", scopes, history), listed(places))


def _for_platform(found: Survey, advice: Advice, audience: _Audience, unused: Collection[Source]) -> Advice:
    toolsets, names = found.toolsets, sorted(name for _, name in unused)
    config: dict[str, Json] = {"platform_toolsets": {audience.name: _kept(found, audience, unused)}}
    if plugins := sorted(name for kind, name in unused if kind == "toolset" and toolsets.from_plugin(name)):
        known = toolsets.listed(audience.name, "known_plugin_toolsets") or []
        config["known_plugin_toolsets"] = {audience.name: list(dict.fromkeys([*known, *plugins]))}
    usable = all(kind == "toolset" for kind, _ in unused) and toolsets.has_command(audience.name)
    command = found.command("tools", "disable", "--platform", audience.name, *names) if usable else None
    return replace(advice, config=config, command=command)


def _server_advice(found: Survey, source: Source, offering: Sequence[Scope]) -> Advice:
    name, scopes = source[1], [scope for scope in offering if source in _offered(found, [scope])]
    return replace(
        _advice(found, "unused_mcp_server", [source], _Audience("", scopes, list(found.used)), "anywhere"),
        title=f"Turn off the MCP server {name}, which was never used",
        config={"mcp_servers": {name: {"enabled": False}}},
        command=None if "." in name else found.command("config", "set", f"mcp_servers.{name}.enabled", "false"),
    )


def _advice(found: Survey, kind: str, sources: Collection[Source], audience: _Audience, place: str) -> Advice:
    """Each scope's calls save what its newest request spent on the sources, at what such tokens cost it."""
    tokens, calls, savings = defaultdict[Source, float](float), 0.0, []
    for scope in audience.scopes:
        tally, count = found.tallies[scope], found.agents[scope].calls
        calls += count
        for piece, each in tally.offer.tokens.items() if tally.offer else ():
            if (source := _source(piece)) and source in sources:
                tokens[source] += each * count
                usd = each * count * tally.usd[piece] / (tally.tokens[piece] or 1)
                savings.append(found.trimming(scope, each * count, usd))
    turns = sum(found.used[scope].turns for scope in audience.history)
    abilities = listed([_ABILITIES.get(name, f"use {name}") for _, name in sorted(sources)], "or")
    return Advice(
        kind=kind,
        title=f"Turn off {_how_many(sources)} never used {place}",
        evidence=[
            f"Every call carries {_sizes(tokens, calls)}, which went unused in {counted(turns, 'turn')} {place}."
        ],
        saves_tokens_per_call=round(sum(tokens.values()) / calls),
        savings=savings,
        turns=turns,
        loses=f"The agent can no longer {abilities} {place}.",
        replay=found.replay(audience.scopes, "--without", ",".join(sorted(name for _, name in sources))),
        example=next((offer.turn.root_id for scope in audience.scopes if (offer := found.tallies[scope].offer)), None),
    )


def _how_many(sources: Collection[Source]) -> str:
    kinds = Counter("toolset" if kind == "toolset" else "MCP server" for kind, _ in sources)
    return listed([counted(count, noun) for noun, count in sorted(kinds.items(), reverse=True)])


def _sizes(tokens: Mapping[Source, float], calls: float) -> str:
    largest = sorted(tokens, key=lambda source: -tokens[source])
    first, *rest = ((round(tokens[source] / calls), source[1]) for source in largest)
    return listed([f"{first[0]:,} tokens for {first[1]}", *(f"{size:,} for {name}" for size, name in rest)])
