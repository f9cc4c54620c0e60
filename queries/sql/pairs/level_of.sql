-- The group that a value of the column `factor` falls in, and where that stands among the others.
-- r goes by its bins, and a length of tokens by doubling. Any other value is a group by itself.
create macro doubled_from(length) as if(length = 0, 0, 1::bigint << floor(log2(greatest(length, 1)))::int);

create macro level_of(factor, value) as
case
    when factor = 'r' then (
        select {rank: coalesce(r_min, -1)::double, level: bin} from bins where grp = bin_of(try_cast(value as bigint))
    )
    when value is null then {rank: null, level: null}
    when factor in ('match', 'repeat', 'visible') then [
        {
            rank: low::double,
            level: low || case
                when low < 2 then '' when low = 256 and factor != 'visible' then '+' else '-' || (2 * low - 1)
            end
        }
        for low in [doubled_from(try_cast(value as bigint))]
    ][1]
    else {rank: try_cast(value::text as double), level: value::text}
end
