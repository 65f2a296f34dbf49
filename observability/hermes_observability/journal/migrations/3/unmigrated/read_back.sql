CREATE TEMP TABLE unverified (span, outbox, accepted_ns, asked_ns, overdue, resends);
CREATE TEMP TABLE read_backs (outbox, next_ns, listed_ns, missed, missed_ns, cause);
