-- One row per run and probe step whose corpus has a tokenizer. Separators and special tokens stand for no bytes,
-- and their losses are left out.
create view bits_per_byte as
with by_split as (
    select run, step, split, nats(sum(ticks(loss)), sum(bytes)) / ln(2) as bits
    from stored_scores
    join clean(stored_matches, stored_matches) using (sample, idx)
    where bytes > 0
    group by run, step, split
)

select
    run, step,
    max(bits) filter (split = 'train') as train_bits_per_byte, max(bits) filter (split = 'val') as val_bits_per_byte
from by_split
group by run, step
