-- One row per audited target, leaked or not, pathway and mode: its loss with the read disabled, and without.
create view audit_losses as
select
    run, step, other.pathway, other.mode, doc, pos, visible, source, context, target, r, unit,
    loss, other_loss as normal_loss, ticks(loss) - ticks(other_loss) as change, match, repeat, leaked
from described(audit_pairs)
