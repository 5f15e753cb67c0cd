"""opencode 2's messages, rewritten as the messages and parts of the version before."""

from aggregator.adapter.values import Fields, as_fields, as_objects, as_text, block_text, dig

_REFUSAL = "The user rejected permission to use this tool call with the following feedback: "


def convert(kind: str, message: Fields) -> Fields:
    """The message in the earlier shape, with its `parts`."""
    key, text = message["id"], as_text(message.get("text"))
    base = {"id": key, "time": message["time"], "role": "user", "parts": []}
    reply = base | {
        "role": "assistant",
        "modelID": dig(message, "model", "id"),
        "tokens": message.get("tokens"),
        "error": _error(as_fields(message.get("error"))),
    }
    match kind:
        case "user" if not text:
            files = as_objects(message.get("files"))
            return base | {"parts": [{"type": "file", "mime": one.get("mime")} for one in files]}
        case "user" | "synthetic" | "skill":
            part = {"id": f"{key}:0", "type": "text", "text": text, "synthetic": kind != "user"}
            return base | {"parts": [part]}
        case "assistant":
            blocks = enumerate(as_objects(message.get("content")))
            return reply | {"parts": [_part(f"{key}:{index}", block) for index, block in blocks]}
        case "compaction":
            is_done = message.get("status") == "completed"
            return reply | {
                "summary": True,
                "time": {**message["time"], "completed": is_done},
                "parts": [{"type": "text", "text": message.get("summary")}],
            }
        case "shell":
            command, output = message.get("command"), dig(message, "output", "output")
            text = f"!{as_text(command)}\n{as_text(output)}"
            return base | {"parts": [{"id": key, "type": "text", "text": text, "synthetic": True}]}
        case _:  # bookkeeping, such as a change of model, which still has a time
            return base


def _error(error: Fields) -> Fields:
    if not error:
        return {}
    name = "MessageAbortedError" if error.get("type") == "aborted" else error.get("type")
    return {"name": name, "data": error}


def _part(key: str, block: Fields) -> Fields:
    times = {"start": dig(block, "time", "created"), "end": dig(block, "time", "completed")}
    if block.get("type") != "tool":
        return block | {"id": key, "time": times}
    state = as_fields(block.get("state"))
    error = as_text(dig(state, "error", "message"))
    # A rule's refusal has the same type as the person's, whose message is their own words.
    is_refusal = dig(state, "error", "type") == "permission.rejected"
    if is_refusal and error and not error.startswith("Permission denied"):
        error = _REFUSAL + error
    output = "\n".join(filter(None, [error, block_text(state.get("content"))]))
    status = "pending" if state.get("status") == "streaming" else state.get("status")
    state = state | {"status": status, "output": output, "time": times}
    return {"id": key, "type": "tool", "tool": block.get("name"), "state": state}
