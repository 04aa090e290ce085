"""The viewer's keys. Those that verl's rollout_viewer.py has mean the same here."""

from textual.binding import Binding, BindingType

# Each line of the help: what it says, and its keys with their actions
_KEYS = {
    "Next, previous rollout": {"n": "move(1)", "p": "move(-1)"},
    "Next, previous step": {"N": "move_step(1)", "P": "move_step(-1)"},
    "Next, previous in the group": {"]": "move_in_group(1)", "[": "move_in_group(-1)"},
    "Page down, up": {"j": "scroll('page_down')", "k": "scroll('page_up')"},
    "Top, bottom": {"g": "scroll('home')", "G": "scroll('end')"},
    "Next, previous turn": {"J": "move_turn(1)", "K": "move_turn(-1)"},
    "The model's last turn, or the end of its only one": {"e": "scroll('last_turn')"},
    "Outline: pick a turn or a call": {"O": "pick_turn"},
    "Unfold or fold the input": {"i": "fold('input')"},
    "Unfold or fold long results": {"z": "fold('results')"},
    "Keep this rollout beside the next ones, or stop": {"x": "pin"},
    "This prompt at all steps and in all runs": {"a": "pick('visits')"},
    "Find in all rollouts: Enter for the next match, Esc to cancel": {"f": "ask('find')"},
    "Jump to a request id or an rq id": {"r": "ask('id')"},
    "Filter, as on the command line: --score 0 -e 'def \\w+'": {"/": "ask('filter')"},
    "Label it: NAME VALUE and any note, or NAME --remove": {"L": "ask('label')"},
    "Hide or show scores and labels, to label unswayed": {"b": "blind"},
    "Pick a step": {"t": "pick('steps')"},
    "Pick a rollout": {"l": "pick('rollouts')"},
    "Pick a run and split": {"u": "pick('runs')"},
    "Order: as in the file, best first, worst first": {"o": "sort"},
    "Text for reading, or a table with the output as written": {"s": "switch_style"},
    "Choose the fields to show": {"v": "pick_fields"},
    "Mask the matches of a regex": {"m": "ask('mask')"},
    "Show or hide the group": {"w": "toggle_group"},
    "Copy the rollout's id": {"c": "copy_id"},
    "This help": {"?": "help"},
    "Quit": {"q": "quit"},
}
BINDINGS: list[BindingType] = [Binding(key, action) for keys in _KEYS.values() for key, action in keys.items()]
HELP = [(" ".join(keys), meaning) for meaning, keys in _KEYS.items()]
HINT = "n/p rollout  N/P step  J/K turn  O outline  f find  r id  / filter  ? help  q quit"
