#!/bin/sh
# Gives the running agent the server's version, and leaves its jobs running. Run it in the agent's
# container, where docker-compose.yml has set the variables.
set -eu

# The machine's credential stands in for the join token, which has expired by now.
unset POOLWEB_JOIN_TOKEN
python3 -I "$(dirname "$0")/../static/install-agent.py" --url "$POOLWEB_URL" --install-only \
    --install-dir "${POOLWEB_AGENT_RESTART_AS%/bin/poolweb-agent}"

# An agent that cannot start would take the container down, and the jobs with it.
"$POOLWEB_AGENT_RESTART_AS" --help > /dev/null
kill -USR2 "$(cat "$POOLWEB_AGENT_DIR/pid")"
echo "The agent is restarting. Its jobs run on."
