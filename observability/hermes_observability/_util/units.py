"""Durations, money and counts as people read them. What is unknown is a dash, never zero."""

UNKNOWN = "–"


def duration(seconds: float | None) -> str:
    if seconds is None:
        return UNKNOWN
    if seconds < 0.9995:
        return f"{seconds * 1000:.0f} ms"
    if seconds < 59.95:
        return f"{seconds:.1f} s"
    minutes, rest = divmod(round(seconds), 60)
    if minutes < 60:
        return f"{minutes} min {rest} s"
    hours, minutes = divmod(minutes, 60)
    return f"{hours} h {minutes} min" if hours < 48 else f"{hours // 24} days"


def money(usd: float | None) -> str:
    if usd is None:
        return UNKNOWN
    if usd < 0:
        return f"-{money(-usd)}"
    if 0 < usd < 0.00005:
        return "<$0.0001"
    return f"${usd:,.4f}" if 0 < usd < 1 else f"${abs(usd):,.2f}"


def signed_money(usd: float) -> str:
    """A change of cost."""
    return f"+{money(usd)}" if usd > 0 else money(usd)


def number(count: int | None) -> str:
    return UNKNOWN if count is None else f"{count:,}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
