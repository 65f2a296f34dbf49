"""Which toolsets a cron job's prompt and skills call for, even if no run has needed them yet."""

from __future__ import annotations

import re
from collections.abc import Collection
from functools import cached_property
from pathlib import Path

from hermes_observability.hermes.cron_jobs import CronJob

# How people ask for a toolset without naming it. A word too many only keeps a toolset on.
_WEB = r"https?:|www\.|\w+\.(?:com|org|net|io)\b|url|web|site|page|online|internet|link"
_WORDS = {
    "browser": rf"{_WEB}|brows|click|log ?in|sign ?in|screenshot|dashboard|console|portal|chrom|firefox|navigat",
    "web": rf"{_WEB}|search|research|look\w* (?:\w+ )?up|find out|google|news|fetch|weather|price",
    "file": r"file|folder|director|note|log|save|write|read|edit|append|~/|(?<!\w)/\w|\w+\.[a-z]{2,4}\b",
    "code_execution": r"code|python|script|calculat|comput",
    "delegation": r"delegat|sub-?agent|parallel",
    "cronjob": r"cron|schedul|remind|job|pause",
    "todo": r"to-?do|task|checklist|plan",
    "vision": r"image|picture|photo|screenshot|chart|camera|look at",
    "image_gen": r"image|picture|draw|illustrat",
    "video_gen": r"video|clip",
    "tts": r"voice|speech|speak|spoken|aloud|audio|podcast",
    "computer_use": r"computer|desktop|screen|click|window|apps?\b",
    "homeassistant": r"home|light|thermostat|heating|sensor|door",
    "x_search": r"twitter|tweet|x\b",
    "spotify": r"music|song|playlist",
}
_ENGLISH = re.compile(r"\b(?:the|and|with|when|if|my|that|this|from|then|every|any)\b", re.I)


class JobNeeds:
    """Reads the prompts of one home's jobs, and the skills that they load or name."""

    def __init__(self, home: Path) -> None:
        self._home = home
        self._texts: dict[str, str | None] = {}

    def calls_for(self, job: CronJob, name: str, tools: Collection[str]) -> bool:
        """Whether it may need that toolset or MCP server. A job that cannot be understood may need anything."""
        if job.id not in self._texts:
            self._texts[job.id] = self._instructions(job)
        text = self._texts[job.id]
        words = [word for word in re.split(r"[\W_]+", name) if len(word) > 2 and word not in ("use", "gen")]
        patterns = [*map(re.escape, [name, *words, *tools]), *filter(None, [_WORDS.get(name)])]
        return text is None or bool(re.search(rf"(?<![a-z])(?:{'|'.join(patterns)})", text, re.I))

    def _instructions(self, job: CronJob) -> str | None:
        """None if a skill cannot be read, or if any of it is in another language than that of the words above."""
        named = [name for name in self._skills if name.lower() in job.prompt.lower()]
        try:
            paths = [path for name in {*job.skills, *named} for path in self._skills[name.rpartition("/")[2]]]
            texts = [job.prompt, *(path.read_text(encoding="utf-8", errors="replace") for path in paths)]
        except (KeyError, OSError):
            return None
        return "\n".join(texts) if all(_ENGLISH.search(text) for text in texts if text) else None

    @cached_property
    def _skills(self) -> dict[str, list[Path]]:
        """The pages of each skill, by the name of its folder."""
        pages: dict[str, list[Path]] = {}
        for path in (self._home / "skills").rglob("SKILL.md"):
            pages.setdefault(path.parent.name, []).extend(path.parent.rglob("*.md"))
        return pages
