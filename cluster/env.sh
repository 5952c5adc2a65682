# Read by Ray's start commands and, through ~/.bashrc, by `ray exec` and `ray attach`.

export PATH="$PATH:$HOME/segfront/venv/bin" # Last, so that it hides no program of the user's.
export RAY_AUTH_MODE=token
export RAY_USAGE_STATS_ENABLED=0
export RAY_USAGE_STATS_REPORT_URL=nowhere # Ray would still report that statistics are off.
# On AWS, the stack's bucket: the head's disk is deleted with the head.
[ ! -f ~/segfront/backup.txt ] || export SEGFRONT_BACKUP="${SEGFRONT_BACKUP:-$(cat ~/segfront/backup.txt)}"
