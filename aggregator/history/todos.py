"""An agent's to-do list, followed through the calls that change it."""

import re

from aggregator.replies.reading import Todo

CLOSED = ("completed", "cancelled")
_ITEM_FIELD = re.compile(r"^(?:todos|plan|todoList)\.(\w+): (.*)", re.M)
_FIELD = re.compile(r"^(subject|status|taskId): (.*)", re.M)
_CHECKBOX = re.compile(r"^(?:todos: )?(?:- )?\[([ xX-])\] (.+)", re.M)
_BOX_STATUS = {" ": "pending", "-": "in_progress"}
_NUMBER = re.compile(r"#(\w+)")
_TEXT_FIELDS = ("content", "step", "title", "description")


class TodoList:
    """The items so far. Some tools give the whole list each time, and some one item."""

    def __init__(self) -> None:
        self._items: dict[str, Todo] = {}

    def update(self, tool: str, arguments: str, result: str) -> list[Todo]:
        """Apply a call, whose arguments are `name: value` lines, and return the list."""
        fields = dict(_FIELD.findall(arguments))
        if tool == "taskcreate":
            number = _NUMBER.search(result)
            self._set(number[1] if number else str(len(self._items) + 1), fields.get("subject"))
        elif tool == "taskupdate":
            self._set(fields.get("taskId", ""), fields.get("subject"), fields.get("status"))
        else:
            if not re.search(r"^merge: true$", arguments, re.M):
                self._items = {}
            for at, item in enumerate(_listed(arguments)):
                text = next((item[name] for name in _TEXT_FIELDS if name in item), None)
                self._set(item.get("id", str(at)), text, item.get("status"))
        return [item for item in self._items.values() if item["status"] != "deleted"]

    def _set(self, key: str, text: str | None, status: str | None = None) -> None:
        old = self._items.get(key, Todo(text="", status="pending"))
        if text := text or old["text"]:
            self._items[key] = Todo(text=text, status=status or old["status"])


def _listed(arguments: str) -> list[dict[str, str]]:
    """The fields of each item. A field that comes again starts the next one."""
    items: list[dict[str, str]] = []
    for name, value in _ITEM_FIELD.findall(arguments):
        if not items or name in items[-1]:
            items.append({})
        items[-1][name] = value
    return items or [
        {"content": text, "status": _BOX_STATUS.get(box, "completed")}
        for box, text in _CHECKBOX.findall(arguments)
    ]
