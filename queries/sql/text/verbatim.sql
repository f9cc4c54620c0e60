-- One row per run and split, at its last step: how many prompts greedy decoding continues exactly as the text goes.
-- A prompt is a window up to every 16th token of a clean document, where it shows at least 16 of them.
-- Decoding stays on the text for as long as each target is the likeliest token, so one pass tells.
create view verbatim as
with continuations as (
    select run, step, split, bool_and(guessed) as is_verbatim
    from stored_guesses
    join clean(stored_targets, stored_matches) using (sample, idx)
    group by run, step, split, doc, pos // 16
    having count(distinct pos) = 16 and min(visible) >= 16
)

select
    run, step, split, 16 as tokens, count(*) as prompts, count_if(is_verbatim)::bigint as verbatim,
    avg(is_verbatim::int) as share
from continuations
group by run, step, split
order by run, split
