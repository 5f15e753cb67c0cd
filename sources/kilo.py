"""Kilo Code, whose command line and editor extension are built on opencode."""

from .opencode import Opencode


class Kilo(Opencode):
    """The source `kilo`: opencode's database, under another name."""

    label = "Kilo Code"
    resume_command = "kilo --session {id}"
    start_command = "kilo --prompt {prompt}"
    version = 1
    variables = ("XDG_DATA_HOME", "KILO_DB")
    program = "kilo"
    own_tools = (
        *Opencode.own_tools,
        *"background_process board_post board_read cancel_wakeup cron_create cron_delete".split(),
        *"cron_list kilo_local_recall link_pr schedule_wakeup".split(),
    )
