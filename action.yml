name: armproxy
description: Repair known-bad requests to Azure, and report how every operation really ended.
branding:
  icon: shield
  color: blue

inputs:
  run:
    description: A script to run behind the proxy. Without it, the proxy serves the job's later steps.
  shell:
    description: "What runs the script: bash or pwsh. Default: pwsh on Windows, else bash."
  working-directory:
    description: Where the script and the proxy run. Paths in the other inputs count from here.
  mode:
    description: "enforce, or observe, which only records what the rules would do. Default: enforce."
  config:
    description: "The settings file. Default: the nearest armproxy.toml in the repository."
  read-only:
    description: true refuses every call that could change something.
  protect:
    description: Resource IDs and Graph objects that no call may delete, one a line.
  observe:
    description: The IDs of rules that only record what they would do.
  audit-log:
    description: "Default: armproxy-audit.jsonl."
  state:
    description: State or ownership files for the graph-application rule, one a line.
  state-command:
    description: Commands that print such a file, one a line.
  follow:
    description: "Seconds to go on polling open operations at the end. Default: 0, one poll."
  fail-on-failed-operation:
    description: true fails the job if an operation failed, even if no tool noticed.
  require-traffic:
    description: true fails the job if no Azure call came through the proxy.
  python:
    description: "The Python, 3.11 or later, that installs armproxy. Default: the one on the PATH."
  executable:
    description: An armproxy that is already installed. With it, the action installs nothing.

runs:
  using: node24
  main: action/main.js
  post: action/post.js
