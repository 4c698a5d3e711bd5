# shellcheck shell=bash
# Stand-ins for what docs/guide.md needs of a machine. test_guide.py sources this before each block.
# MACHINE is the directory that stands for the machine's /.

# Everything runs as one user.
chown() { ls "${@:2}" >/dev/null; }

# Prints the values of a key in a unit file.
unit_value() { sed -n "s/^$2=-\?//p" "$MACHINE/etc/systemd/system/$1.service"; }

# Replaces the shell with the unit's command.
exec_unit() {
  local file words
  set -a
  for file in $(unit_value "$1" EnvironmentFile); do
    # shellcheck source=/dev/null
    source "$file"
  done
  read -ra words <<<"$(unit_value "$1" Environment)"
  # A service does not see the variables of the shell that starts it.
  unset HOST URL REPLICA ALERTMANAGER DEST
  eval "exec env ${words[*]} $(unit_value "$1" ExecStart)"
}

stop_unit() {
  local pid
  pid=$(cat "$MACHINE/$1.pid" 2>/dev/null) || return 0
  rm "$MACHINE/$1.pid"
  kill "$pid" || return 0
  # An orphan stays a zombie where process 1 does not reap it.
  while grep -qs '^State:\s[^Z]' "/proc/$pid/status"; do sleep 0.05; done
}

systemctl() {
  case $* in
    daemon-reload | "restart grafana-server") ;;
    "enable --now "*) systemd-analyze verify --man=no "$MACHINE/etc/systemd/system/$3" ;;
    "start "*) (exec_unit "$2") ;;
    "stop "*) stop_unit "$2" ;;
    "reload "*) kill -HUP "$(cat "$MACHINE/$2.pid")" ;;
    "restart "*)
      stop_unit "$2"
      exec_unit "$2" >>"$MACHINE/$2.log" 2>&1 &
      echo $! >"$MACHINE/$2.pid"
      ;;
    *) return 1 ;;
  esac
}
