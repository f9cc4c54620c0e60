-- One row per run and probe step: overall losses and gap, and the paired differences from its control.
create view outcomes as
with epochs as (select run, step, max(epoch) as epoch from stored_steps group by run, step)

select
    overall.run, named.variant, named.seed, overall.step, epoch,
    overall.n_train, overall.n_val, overall.docs_train, overall.docs_val,
    overall.train_loss, overall.val_loss, gap, gap_low, gap_high,
    val_delta, val_delta_low, val_delta_high, net_gap, net_gap_low, net_gap_high,
    overall.step = max(overall.step) over (partition by overall.run) as is_last, confounds, named.old_probe,
    train_bits_per_byte, val_bits_per_byte, named.leaks
from gap_overall as overall
join stored_runs as named using (run)
left join epochs using (run, step)
left join bits_per_byte using (run, step)
left join (from versus_control where bin = 'all') as paired using (run, step)
order by overall.run, overall.step
