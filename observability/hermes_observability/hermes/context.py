"""What Hermes keeps in context variables, which only the hook's own thread can read."""

import sys


def asker_key() -> str:
    """The gateway's key for the chat whose turn is on this thread; "" outside a gateway."""
    return _session_variable("KEY")


def prompt_message() -> tuple[str, str]:
    """The ids of the chat and the message that began the turn on this thread; "" outside a gateway."""
    return _session_variable("CHAT_ID"), _session_variable("MESSAGE_ID")


def _session_variable(name: str) -> str:
    module = sys.modules.get("gateway.session_context")
    # Its getter would fall back on the process's environment, where the value may be another conversation's.
    if (variable := getattr(module, f"_SESSION_{name}", None)) is not None:
        value = variable.get()
    else:
        read = getattr(module, "get_session_env", None)
        value = read(f"HERMES_SESSION_{name}", "") if read else ""
    return value if isinstance(value, str) else ""
