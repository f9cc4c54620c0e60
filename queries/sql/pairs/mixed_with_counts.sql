-- The val rows of a table like `control_pairs`, where `other_loss` is of the rival `counts`: the control mixed with
-- the baseline, which has the share `weight`. Each half of the documents is scored with the weight that is best on
-- the other's clean ones. The other tables are like the `stored_` ones.
create macro mixed_with_counts(controlled_rows, baselines, targets, matches) as table
with unmixed as materialized (
    select run, step, split, sample, idx, half, ours.loss, other_loss as control_loss, baseline.loss as counts_loss
    from query_table(controlled_rows) as ours
    join (select run, sample, idx, loss from query_table(baselines)) as baseline using (run, sample, idx)
    join query_table(targets) using (sample, idx)
    join halves(targets) using (unit)
    where split = 'val'
),

-- A weight's merit depends only on how far apart the two losses are, which is taken to 1/16 nat.
apart as (
    select run, step, half, round(16 * least(control_loss - counts_loss, 100)) / 16 as lead, count(*) as n
    from clean(unmixed, matches)
    group by run, step, half, lead
),

merits as (
    select run, step, half, weight, sum(n * ticks(mixed_loss(0, -lead, weight))) as total
    from apart
    cross join (select range / 200 as weight from range(201))
    group by run, step, half, weight
),

fitted as (
    select run, step, 1 - half as half, arg_min(weight, (total, weight)) as weight
    from merits
    group by run, step, merits.half
)

select
    run, 'counts' as other, step, split, sample, idx, loss,
    mixed_loss(control_loss, counts_loss, weight) as other_loss, control_loss, counts_loss, weight
from unmixed
join fitted using (run, step, half)
