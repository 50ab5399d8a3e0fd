"""Topic patterns such as `factory/{robot}/hand`, and the topics that we publish to."""

import re

_ROBOT = "{robot}"


class TopicPattern:
    def __init__(self, pattern: str) -> None:
        levels = pattern.split("/")
        if (
            not pattern
            or pattern.count(_ROBOT) > 1
            or set("{}\0") & set(pattern.replace(_ROBOT, ""))
        ):
            raise ValueError("a topic may hold {robot} once, and no other braces")
        if "#" in levels[:-1] or any(set("+#") & set(level) and level[1:] for level in levels):
            raise ValueError("+ must be a whole level of the topic, and # the whole last level")
        if pattern.startswith("$share/"):
            raise ValueError("a shared subscription would break each robot's order")
        self.text = pattern
        self.names_robots = _ROBOT in pattern
        self.subscription = "/".join("+" if _ROBOT in level else level for level in levels)
        expression = re.escape(pattern).replace(re.escape(_ROBOT), "([^/]+)")
        wildcards = {r"\+": "[^/]*", r"/\#": "(?:/.*)?", r"\#": ".*"}
        for wildcard, meaning in wildcards.items():
            expression = expression.replace(wildcard, meaning)
        self._expression = re.compile(expression, re.DOTALL)

    def robot(self, topic: str, unnamed: str) -> str | None:
        """Who sent a message on this topic, or None if the topic is not this pattern's."""
        match = self._expression.fullmatch(topic)
        return match and (match[1] if self.names_robots else unnamed)

    def topic(self, robot: str) -> str:
        """A topic that matches the pattern."""
        return re.sub("[+#]", "any", self.text).replace(_ROBOT, robot)


def outgoing(kind: str, flow: str, robot: str) -> str:
    """Characters that a broker would read as syntax, or refuse, are percent-encoded."""
    level = re.sub(r"[+#/\x00-\x1f\x7f-\x9f]", lambda found: f"%{ord(found[0]):02X}", robot)
    return f"nocicept/{kind}/{flow}/{level}"
