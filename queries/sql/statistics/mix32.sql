-- Scrambles a 32-bit number. Unlike DuckDB's own function for this, it never changes between versions.
create macro fold32(x) as xor(x, x >> 16::ubigint);
create macro times32(x, factor) as (x * factor::ubigint) & 4294967295::ubigint;
create macro mix32(x) as fold32(times32(fold32(times32(fold32(x), 569420461)), 1935289751))
