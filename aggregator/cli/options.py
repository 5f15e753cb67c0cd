"""Options that several commands take."""

import click

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
project_option = click.option("--project", help="A path, folder name or fragment; . is this one.")
owner_option = click.option("--owner", metavar="NAME", help="On a team: whose history, or all.")
