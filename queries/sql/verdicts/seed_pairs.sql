-- `control_pairs` for every seed that counts in a contest against the control.
create view seed_pairs as
with seeds as (select run, other, contest from contests where rival = 'control' and is_counted)

select contest, scored.*
from paired_losses(seeds, related_scores, related_targets, related_matches) as scored
join seeds using (run, other)
