-- One row per run name. `control` names its no-memory control; `config` is the resolved settings.
create view runs as
select
    run, study, corpus, control, state, steps, seed, n, vocab_size, parameters, bytes, error,
    config::json as config, runtime::json as runtime, version, id, corpus_id, variant, code, old_probe, leaks
from stored_runs
order by run
