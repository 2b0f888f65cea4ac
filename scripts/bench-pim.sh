#!/usr/bin/env bash
# Compiles networks, and measures each program in pimsim-nn beside Kiln's own figures.
#
#   PIMSIM=path/to/ChipTest scripts/bench-pim.sh TARGET SAMPLES.npy MODEL...
#
# The interval comes from the slowest core's round count at two simulated times, so that the fill
# drops out. They are ROUNDS intervals apart (40 by default), and the count is good to one round.
# The mean of all cores' gains between those times is finer, since their rounds end at different moments.
# MAX_ERROR moves the limit on accuracy, for a network whose outputs hardly follow its input.
set -euo pipefail

: "${PIMSIM:?must name the ChipTest program of pimsim-nn}"
kiln=${KILN:-$(dirname "$0")/../target/release/kiln}
rounds=${ROUNDS:-40}
target=$1 samples=$2
shift 2
out=$(mktemp -d)
trap 'rm -rf "$out"' EXIT

calculate() { awk "BEGIN { printf \"%.4f\", $1 }"; }

# The first value of a key in JSON that has one key to a line.
field() { sed -n "/\"$1\":/ { s/.*: \([^,]*\),*$/\1/p; q }"; }
reported() { field "$1" <"$out/pipeline_selection.json"; }

configure() {
    sed -E "s/(\"sim_mode\": )[0-9]+/\1$1/; s/(\"sim_time\": )[0-9.]+/\1$2/; s/(\"report_verbose_level\": )[0-9]+/\11/" \
        "$out/chip.json" >"$out/run.json"
}

# The least and the mean of the cores' rounds after so many ms.
rounds_after() {
    configure 0 "$1"
    "$PIMSIM" "$out/program.json.gz" "$out/run.json" 2>&1 |
        awk '/- rounds:/ { if (!n++ || $3 < least) least = $3; sum += $3 } END { print least, sum / n }'
}

# Runs a command with its output in $out/last, and prints its seconds.
timed() {
    local started=$EPOCHREALTIME
    "$@" >"$out/last" 2>&1
    calculate "$EPOCHREALTIME - $started"
}

for model in "$@"; do
    "$kiln" pipeline "$model" --target "$target" --calibration "$samples" ${MAX_ERROR:+--max-error "$MAX_ERROR"} \
        --no-cache --out "$out" >/dev/null
    interval=$(calculate "$(reported interval_ns) / 1e6")
    latency=$(calculate "$(reported latency_ns) / 1e6")
    echo "$model: compiled in $(calculate "$(reported total_seconds) - $(reported verification_seconds)") s," \
        "and checked in $(calculate "$(reported verification_seconds)") s"
    echo "  interval, ms: predicted $interval, simulated $(calculate "$(reported simulated_interval_ns) / 1e6")," \
        "first candidate $(calculate "$(reported first_candidate_interval_ns) / 1e6"), lower bound $(calculate "$(reported lower_bound_ns) / 1e6")"

    configure 1 "$(calculate "2 * $latency")"
    peer_seconds=$(timed "$PIMSIM" "$out/program.json.gz" "$out/run.json")
    peer_latency=$(awk '/- latency:/ { print $3; exit }' "$out/last")
    own_seconds=$(timed "$kiln" simulate "$out/program.json.gz" --target "$out/run.json" --json)
    echo "  one pass: pimsim-nn $peer_latency ms in $peer_seconds s," \
        "kiln simulate $(calculate "$(field latency_ns <"$out/last") / 1e6") ms in $own_seconds s"

    early=$(calculate "$latency + 3 * $interval")
    span=$(calculate "$rounds * $interval")
    read -r least_early mean_early < <(rounds_after "$early")
    read -r least_late mean_late < <(rounds_after "$(calculate "$early + $span")")
    echo "  interval in pimsim-nn, ms: $(calculate "$span / ($least_late - $least_early)") by the slowest core" \
        "($least_early then $least_late rounds, $span ms apart), $(calculate "$span / ($mean_late - $mean_early)") by all cores"
done
