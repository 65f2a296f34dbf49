"""Finds a cron job's own prompt in the message that Hermes builds around it."""

import re

_PREAMBLE = "[IMPORTANT: You are running as a scheduled cron job."
_SKILL = re.compile(r'\[IMPORTANT: The user has invoked the "([^"\n]+)" skill')
# How the parts between the preamble and the prompt begin.
_NOTEPAD = "## Job notepad"
_DATA = ("## Script Output\n", "## Script Error\n", "## Output from job '", "## Your previous run's output\n")
_SKILL_LINE = re.compile(_SKILL.pattern + r".*")
_LEAD_IN = re.compile(rf"^(?:{'|'.join(map(re.escape, _DATA))}).*(?:\n.+)?(?=\n\n```)", re.M)  # of the data
_FENCE = re.compile(r"^```.*$", re.M)


def without_preamble(message: str) -> str:
    """Without the instructions that Hermes gives every cron run."""
    skills, _, rest = message.partition(_PREAMBLE)
    _, ended, rest = (rest + "\n\n").partition("]\n\n")
    return _LEAD_IN.sub("", _SKILL_LINE.sub(r"\1", skills) + rest) if ended else message


def job_prompt(message: str) -> str:
    """Without the preamble, skills, notepad and data of earlier runs or scripts. Any other text is returned as it is.

    A job that is only skills gives their names, as `/name`.
    """
    skills, found, rest = message.partition(_PREAMBLE)
    if not found or "]\n\n" not in rest + "\n\n":
        return message
    rest = (rest + "\n\n").partition("]\n\n")[2]
    if rest.startswith(_NOTEPAD):
        rest = rest.split("\n\n", 2)[-1]
    while rest.startswith(_DATA):
        rest = _after_fenced_block(rest)
    prompt = rest.partition("\n\n## Run Context\n")[0].strip()
    return prompt or " ".join(f"/{name}" for name in _SKILL.findall(skills))


def _after_fenced_block(text: str) -> str:
    """The data may hold fenced blocks of its own. Where they do not pair up, the last fence ends it."""
    fences = list(_FENCE.finditer(text))
    # After the opening fence, each inner block takes two more.
    closing = [fence for fence in fences[1::2] if fence[0] == "```" and text.startswith("\n\n", fence.end())]
    last = next(iter(closing + fences[:0:-1]), None)
    return text[last.end() :].lstrip("\n") if last else ""
