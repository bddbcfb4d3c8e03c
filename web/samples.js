// Turns two scrapes of /metrics into what the plots show, for all models and replicas together.

/** By name, the values of a metric's series. */
export function parseMetrics(text) {
  const series = new Map();
  for (const line of text.split("\n")) {
    const name = /^[\w:]+/.exec(line)?.[0];
    if (!name) continue;
    if (!series.has(name)) series.set(name, []);
    series.get(name).push(Number(line.slice(line.lastIndexOf(" ") + 1)));
  }
  return series;
}

/** A figure is NaN if nothing happened that it could measure, or if the server has restarted. */
export function sampleBetween(earlier, later, seconds) {
  const sum = (series, name) => (series.get(`vllm:${name}`) ?? []).reduce((all, value) => all + value, 0);
  const growth = (name) => {
    const difference = sum(later, name) - sum(earlier, name);
    return difference >= 0 ? difference : NaN;
  };
  const mean = (histogram) => growth(`${histogram}_sum`) / growth(`${histogram}_count`);
  return {
    output: growth("generation_tokens_total") / seconds,
    prompt: growth("prompt_tokens_total") / seconds,
    nextToken: mean("inter_token_latency_seconds"),
    firstToken: mean("time_to_first_token_seconds"),
    running: sum(later, "num_requests_running"),
    waiting: sum(later, "num_requests_waiting"),
    used: Math.max(...(later.get("vllm:kv_cache_usage_perc") ?? [NaN])),
    hits: growth("prefix_cache_hits_total") / growth("prefix_cache_queries_total"),
  };
}
