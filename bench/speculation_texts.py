"""The questions of the speculation benchmark. How often drafts are right depends on the text."""

SOURCE = """\
class Inventory:
    def __init__(self):
        self.items = {}

    def add(self, name, count):
        if count <= 0:
            raise ValueError("count must be positive")
        self.items[name] = self.items.get(name, 0) + count

    def remove(self, name, count):
        if self.items.get(name, 0) < count:
            raise KeyError(f"not enough of {name}")
        self.items[name] -= count
        if self.items[name] == 0:
            del self.items[name]

    def total(self):
        return sum(self.items.values())

    def scarce(self, limit=3):
        return sorted(name for name, count in self.items.items() if count < limit)
"""

EDITS = [
    f"{wish} Reply with the whole file and nothing else.\n\n```python\n{SOURCE}```"
    for wish in (
        "Rename the method `remove` to `take`.",
        "Rename the attribute `items` of the class to `stock`.",
    )
]

NOTICE = """\
The ferry to the outer islands leaves from the north pier at a quarter past seven on weekdays, and \
at nine on Sundays. Bicycles travel free of charge, but they must be booked by noon on the day \
before. When the wind is stronger than force seven, the harbour master may cancel a crossing, and \
passengers then get their fare back at the ticket office within thirty days. Dogs are welcome on \
the upper deck if they are kept on a lead. The cafe on board takes cards only, and closes ten \
minutes before the ferry docks. Children under twelve must travel with an adult."""

QUOTES = [
    f"{NOTICE}\n\n{question}"
    for question in (
        "Quote, word for word, the sentences about bicycles and about the wind.",
        "List the rules in this notice as bullet points, keeping their wording.",
        "What happens in a storm, and may I bring my dog? Cite the notice.",
    )
]

CHATS = [
    "Explain why the sky is blue.",
    "Give me advice on preparing for a job interview.",
    "Write a Python function that merges two sorted lists.",
    "Write a C function that reverses a string in place.",
]

STORIES = [
    "Write a surprising story about a lighthouse keeper.",
    "Write a dreamlike poem in free verse about a city at night.",
]
