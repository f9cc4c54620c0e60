-- One row per retraining and clean val target: the retrained model's `loss`, and the whole one's `other_loss`.
create view retrained_pairs as
with pairs as (select distinct retrained as run, run as other from retrainings)

select retrainings.*, split, unit, coalesce(copied, false) as copied, loss, other_loss
from paired_losses(pairs, related_scores, related_targets, related_matches) as scored
join retrainings on (retrainings.run, retrained, retrainings.step) = (other, scored.run, scored.step)
join clean(related_targets, related_matches) using (sample, idx)
left join related_matches using (sample, idx)
where split = 'val'
