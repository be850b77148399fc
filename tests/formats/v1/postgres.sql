SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE public.mailq_blob_uses (
    hash text NOT NULL COLLATE pg_catalog."C",
    job_id text NOT NULL COLLATE pg_catalog."C"
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='10000', autovacuum_vacuum_cost_delay='1', vacuum_index_cleanup='on', vacuum_truncate=off);
CREATE TABLE public.mailq_blobs (
    hash text NOT NULL COLLATE pg_catalog."C",
    copy text NOT NULL COLLATE pg_catalog."C",
    part integer NOT NULL,
    data bytea NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='10000', autovacuum_vacuum_cost_delay='1', toast_tuple_target='8160', vacuum_truncate=off);
ALTER TABLE ONLY public.mailq_blobs ALTER COLUMN data SET STORAGE EXTERNAL;
CREATE TABLE public.mailq_jobs (
    id text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL,
    queue text NOT NULL COLLATE pg_catalog."C",
    lane text NOT NULL,
    priority integer NOT NULL,
    max_attempts integer,
    job_key text COLLATE pg_catalog."C",
    label text NOT NULL,
    tags text NOT NULL,
    blobs text NOT NULL,
    created_at bigint NOT NULL,
    expires_at bigint,
    state text NOT NULL COLLATE pg_catalog."C",
    due_at bigint NOT NULL,
    lease_until bigint NOT NULL,
    attempts integer NOT NULL,
    lost_leases integer NOT NULL,
    revived integer NOT NULL,
    ended_at bigint,
    error text,
    result text,
    history text,
    token text NOT NULL COLLATE pg_catalog."C",
    track text NOT NULL COLLATE pg_catalog."C"
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='10000', autovacuum_vacuum_cost_delay='1', vacuum_index_cleanup='on', vacuum_truncate=off);
CREATE TABLE public.mailq_payloads (
    job_id text NOT NULL COLLATE pg_catalog."C",
    payload text NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='10000', autovacuum_vacuum_cost_delay='1', toast_tuple_target='8160', vacuum_truncate=off);
CREATE VIEW public.mailq_failed_jobs AS
 SELECT mailq_jobs.id,
    mailq_jobs.name,
    mailq_jobs.queue,
    mailq_jobs.label,
    mailq_jobs.attempts,
    mailq_jobs.error,
    mailq_jobs.result,
    mailq_payloads.payload,
    mailq_jobs.created_at,
    mailq_jobs.ended_at AS failed_at
   FROM (public.mailq_jobs
     LEFT JOIN public.mailq_payloads ON ((mailq_payloads.job_id = mailq_jobs.id)))
  WHERE (mailq_jobs.state = 'failed'::text);
CREATE TABLE public.mailq_schema (
    version integer NOT NULL,
    synced_at bigint NOT NULL
);
CREATE TABLE public.mailq_tags (
    tag text NOT NULL COLLATE pg_catalog."C",
    job_id text NOT NULL COLLATE pg_catalog."C"
);
CREATE TABLE public.mailq_values (
    name text NOT NULL COLLATE pg_catalog."C",
    value text NOT NULL
);
COPY public.mailq_blob_uses (hash, job_id) FROM stdin;
10fc3c51a152e90e5b90319b601d92ccf37290ef53c35ff92507687d8a911a08	6642cabeac453019d578e8217bb79bc4
10fc3c51a152e90e5b90319b601d92ccf37290ef53c35ff92507687d8a911a08	6642cabeb284c01d27607dcac34961f6
610f5ae4d76e332636a17bd357fd6ce99029316a99d320280d4d77a746bf29e8	6642cabeb284c01d27607dcac34961f6
\.
COPY public.mailq_blobs (hash, copy, part, data) FROM stdin;
10fc3c51a152e90e5b90319b601d92ccf37290ef53c35ff92507687d8a911a08	603835a21cd2337b	0	\\x000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f202122232425262728292a2b2c2d2e2f303132333435363738393a3b3c3d3e3f404142434445464748494a4b4c4d4e4f505152535455565758595a5b5c5d5e5f606162636465666768696a6b6c6d6e6f707172737475767778797a7b7c7d7e7f808182838485868788898a8b8c8d8e8f909192939495969798999a9b9c9d9e9fa0a1a2a3a4a5a6a7a8a9aaabacadaeafb0b1b2b3b4b5b6b7b8b9babbbcbdbebfc0c1c2c3c4c5c6c7c8c9cacbcccdcecfd0d1d2d3d4d5d6d7d8d9dadbdcdddedfe0e1e2e3e4e5e6e7e8e9eaebecedeeeff0f1f2f3f4f5f6f7f8f9fafbfcfdfeff000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f202122232425262728292a2b2c2d2e2f303132333435363738393a3b3c3d3e3f404142434445464748494a4b4c4d4e4f505152535455565758595a5b5c5d5e5f606162636465666768696a6b6c6d6e6f707172737475767778797a7b7c7d7e7f808182838485868788898a8b8c8d8e8f909192939495969798999a9b9c9d9e9fa0a1a2a3a4a5a6a7a8a9aaabacadaeafb0b1b2b3b4b5b6b7b8b9babbbcbdbebfc0c1c2c3c4c5c6c7c8c9cacbcccdcecfd0d1d2d3d4d5d6d7d8d9dadbdcdddedfe0e1e2e3e4e5e6e7e8e9eaebecedeeeff0f1f2f3f4f5f6f7f8f9fafbfcfdfeff000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f202122232425262728292a2b2c2d2e2f303132333435363738393a3b3c3d3e3f404142434445464748494a4b4c4d4e4f505152535455565758595a5b5c5d5e5f606162636465666768696a6b6c6d6e6f707172737475767778797a7b7c7d7e7f808182838485868788898a8b8c8d8e8f909192939495969798999a9b9c9d9e9fa0a1a2a3a4a5a6a7a8a9aaabacadaeafb0b1b2b3b4b5b6b7b8b9babbbcbdbebfc0c1c2c3c4c5c6c7c8c9cacbcccdcecfd0d1d2d3d4d5d6d7d8d9dadbdcdddedfe0e1e2e3e4e5e6e7e8e9eaebecedeeeff0f1f2f3f4f5f6f7f8f9fafbfcfdfeff000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f202122232425262728292a2b2c2d2e2f303132333435363738393a3b3c3d3e3f404142434445464748494a4b4c4d4e4f505152535455565758595a5b5c5d5e5f606162636465666768696a6b6c6d6e6f707172737475767778797a7b7c7d7e7f808182838485868788898a8b8c8d8e8f909192939495969798999a9b9c9d9e9fa0a1a2a3a4a5a6a7a8a9aaabacadaeafb0b1b2b3b4b5b6b7b8b9babbbcbdbebfc0c1c2c3c4c5c6c7c8c9cacbcccdcecfd0d1d2d3d4d5d6d7d8d9dadbdcdddedfe0e1e2e3e4e5e6e7e8e9eaebecedeeeff0f1f2f3f4f5f6f7f8f9fafbfcfdfeff000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f202122232425262728292a2b2c2d2e2f303132333435363738393a3b3c3d3e3f404142434445464748494a4b4c4d4e4f505152535455565758595a5b5c5d5e5f606162636465666768696a6b6c6d6e6f707172737475767778797a7b7c7d7e7f808182838485868788898a8b8c8d8e8f909192939495969798999a9b9c9d9e9fa0a1a2a3a4a5a6a7a8a9aaabacadaeafb0b1b2b3b4b5b6b7b8b9babbbcbdbebfc0c1c2c3c4c5c6c7c8c9cacbcccdcecfd0d1d2d3d4d5d6d7d8d9dadbdcdddedfe0e1e2e3e4e5e6e7e8e9eaebecedeeeff0f1f2f3f4f5f6f7f8f9fafbfcfdfeff000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f202122232425262728292a2b2c2d2e2f303132333435363738393a3b3c3d3e3f404142434445464748494a4b4c4d4e4f505152535455565758595a5b5c5d5e5f606162636465666768696a6b6c6d6e6f707172737475767778797a7b7c7d7e7f808182838485868788898a8b8c8d8e8f909192939495969798999a9b9c9d9e9fa0a1a2a3a4a5a6a7a8a9aaabacadaeafb0b1b2b3b4b5b6b7b8b9babbbcbdbebfc0c1c2c3c4c5c6c7c8c9cacbcccdcecfd0d1d2d3d4d5d6d7d8d9dadbdcdddedfe0e1e2e3e4e5e6e7e8e9eaebecedeeeff0f1f2f3f4f5f6f7f8f9fafbfcfdfeff000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f202122232425262728292a2b2c2d2e2f303132333435363738393a3b3c3d3e3f404142434445464748494a4b4c4d4e4f505152535455565758595a5b5c5d5e5f606162636465666768696a6b6c6d6e6f707172737475767778797a7b7c7d7e7f808182838485868788898a8b8c8d8e8f909192939495969798999a9b9c9d9e9fa0a1a2a3a4a5a6a7a8a9aaabacadaeafb0b1b2b3b4b5b6b7b8b9babbbcbdbebfc0c1c2c3c4c5c6c7c8c9cacbcccdcecfd0d1d2d3d4d5d6d7d8d9dadbdcdddedfe0e1e2e3e4e5e6e7e8e9eaebecedeeeff0f1f2f3f4f5f6f7f8f9fafbfcfdfeff000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f202122232425262728292a2b2c2d2e2f303132333435363738393a3b3c3d3e3f404142434445464748494a4b4c4d4e4f505152535455565758595a5b5c5d5e5f606162636465666768696a6b6c6d6e6f707172737475767778797a7b7c7d7e7f808182838485868788898a8b8c8d8e8f909192939495969798999a9b9c9d9e9fa0a1a2a3a4a5a6a7a8a9aaabacadaeafb0b1b2b3b4b5b6b7b8b9babbbcbdbebfc0c1c2c3c4c5c6c7c8c9cacbcccdcecfd0d1d2d3d4d5d6d7d8d9dadbdcdddedfe0e1e2e3e4e5e6e7e8e9eaebecedeeeff0f1f2f3f4f5f6f7f8f9fafbfcfdfeff
610f5ae4d76e332636a17bd357fd6ce99029316a99d320280d4d77a746bf29e8	9c688ecaf387d1ca	0	\\x474946383961
\.
COPY public.mailq_jobs (id, name, queue, lane, priority, max_attempts, job_key, label, tags, blobs, created_at, expires_at, state, due_at, lease_until, attempts, lost_leases, revived, ended_at, error, result, history, token, track) FROM stdin;
6642cabea7526018abeef582d2e0f220	SendMailJob	default	mail	0	\N	done	done	to:done@example.org\nsubject:done		1798992885890	\N	done	1798992885890	0	1	0	0	1798992885904	\N	{"message_id":"<6642cabea7526018abeef582d2e0f220@sender.test>","recipients":{"done@example.org":{"status":"accepted","reply":"250 2.0.0 queued as 1-0"}}}	\N	735876ac19accb5c	default\tmail\t1000000
6642cabeac453019d578e8217bb79bc4	SendMailJob	default	mail	0	\N	failed	refused	to:refused@example.org\nsubject:refused	10fc3c51a152e90e5b90319b601d92ccf37290ef53c35ff92507687d8a911a08	1798992885892	\N	failed	1798992885892	0	1	0	0	1798992885906	refused@example.org: 550 5.7.1 not today	{"message_id":"<6642cabeac453019d578e8217bb79bc4@sender.test>","recipients":{"refused@example.org":{"status":"refused","reply":"550 5.7.1 not today"}}}	[{"number":1,"at":1798992885906,"error":"refused@example.org: 550 5.7.1 not today","note":"refused@example.org: 550 5.7.1 not today"}]	8845897cf9f628ba	default\tmail\t1000000
6642cabeb22b601c0a020a2432981044	SendMailJob	default	mail	0	\N	\N	cancelled	to:cancelled@example.org\nsubject:cancelled		1798992885916	\N	cancelled	1798992885916	0	0	0	0	1798992885917	\N	\N	\N	286f11635bb99566	default\tmail\t1000000
6642cabeb3d320224b9c7eb36652c09b	KeptInvoice	default		0	\N	object				1798992885923	\N	waiting	1577836800000	0	0	0	0	\N	\N	\N	\N	dfa9b3c5b941ffed	default\t\t1000000
6642cabeb3b45021e1c9082132e1b75c	KeptJob	imports		0	\N	plain				1798992885922	\N	waiting	1577836800000	0	0	0	0	\N	\N	\N	\N	dfa9b3c5b941ffed	imports\t\t1000000
6642cabeb37a202024a7607f75de98f5	SendMailJob	held	mail	0	\N	paused	paused	to:paused@example.org\nsubject:paused		1798992885921	\N	waiting	1577836800000	0	0	0	0	\N	\N	\N	\N	dfa9b3c5b941ffed	held\tmail\t1000000
6642cabeb2ead01fb8dbe9bf33161749	SendMailJob	default	mail	0	\N	suppressed	suppressed	to:suppressed@example.org\nto:forgotten@example.org\nsubject:suppressed		1798992885919	\N	waiting	1577836800000	0	0	0	0	\N	\N	\N	\N	dfa9b3c5b941ffed	default\tmail\t1000000
6642cabeb2c2101e1be85a4982c4ff07	SendMailJob	default	mail	0	\N	bulk:c16cd23fb41af52a4c432c398c65f38d	bulk	to:bulk@example.org\nsubject:bulk		1798992885918	\N	waiting	1577836800000	0	0	0	0	\N	\N	\N	\N	dfa9b3c5b941ffed	default\tmail\t1000000
6642cabeb284c01d27607dcac34961f6	SendMailJob	default	mail	5	\N	waiting	waiting	to:waiting@example.org\nto:cc@example.org\nto:bcc@example.org\nsubject:waiting	10fc3c51a152e90e5b90319b601d92ccf37290ef53c35ff92507687d8a911a08\n610f5ae4d76e332636a17bd357fd6ce99029316a99d320280d4d77a746bf29e8	1798992885917	\N	waiting	1577836800000	0	0	0	0	\N	\N	\N	\N	dfa9b3c5b941ffed	default\tmail\t0999995
6642cabeac9bd01a0df14fe449a4c36e	SendMailJob	default	mail	0	\N	partly	accepted	to:accepted@example.org\nto:deferred@example.org\nsubject:accepted		1798992885893	\N	waiting	1577836800000	0	1	0	0	\N	deferred@example.org: 450 4.2.0 greylisted	{"message_id":"<6642cabeac9bd01a0df14fe449a4c36e@sender.test>","recipients":{"accepted@example.org":{"status":"accepted","reply":"250 2.0.0 queued as 1-1"},"deferred@example.org":{"status":"deferred","reply":"450 4.2.0 greylisted"}}}	[{"number":1,"at":1798992885907,"error":"deferred@example.org: 450 4.2.0 greylisted","note":"deferred@example.org: 450 4.2.0 greylisted"}]	dfa9b3c5b941ffed	default\tmail\t1000000
6642cabeb1b9f01b4ae8bd11bc02bb7e	SendMailJob	default	mail	0	\N	running	abandoned	to:abandoned@example.org\nsubject:abandoned		1798992885914	\N	running	1798992885914	1577836800000	0	0	0	\N	\N	\N	\N	c8604e462fb3cf66	default\tmail\t1000000
6642cabeb492402374f4b6266855d76e	SendMailJob	default	mail	0	\N	future	future	to:future@example.org\nsubject:future		1798992885926	\N	waiting	4102444800000	0	0	0	0	\N	\N	\N	\N		default\tmail\t1000000
\.
COPY public.mailq_payloads (job_id, payload) FROM stdin;
6642cabeac453019d578e8217bb79bc4	{"version":1,"message_id":"<6642cabeac453019d578e8217bb79bc4@sender.test>","from":{"email":"app@sender.test"},"to":[{"email":"refused@example.org"}],"subject":"refused","bodies":[{"content_type":"text/plain","content":"Grüße\\n"}],"attachments":[{"name":"Prüfbericht.bin","content_type":"application/octet-stream","hash":"10fc3c51a152e90e5b90319b601d92ccf37290ef53c35ff92507687d8a911a08","size":2048}]}
6642cabeac9bd01a0df14fe449a4c36e	{"version":1,"message_id":"<6642cabeac9bd01a0df14fe449a4c36e@sender.test>","from":{"email":"app@sender.test"},"to":[{"email":"accepted@example.org"},{"email":"deferred@example.org"}],"subject":"accepted","bodies":[{"content_type":"text/plain","content":"Grüße\\n"}]}
6642cabeb1b9f01b4ae8bd11bc02bb7e	{"version":1,"message_id":"<6642cabeb1b9f01b4ae8bd11bc02bb7e@sender.test>","from":{"email":"app@sender.test"},"to":[{"email":"abandoned@example.org"}],"subject":"abandoned","bodies":[{"content_type":"text/plain","content":"Grüße\\n"}]}
6642cabeb284c01d27607dcac34961f6	{"version":1,"message_id":"<6642cabeb284c01d27607dcac34961f6@sender.test>","from":{"email":"app@sender.test"},"to":[{"email":"waiting@example.org"}],"cc":[{"email":"cc@example.org","name":"Zoë Roy"}],"bcc":[{"email":"bcc@example.org"}],"reply_to":[{"email":"help@example.org"}],"subject":"waiting","headers":[["X-Order","7"]],"bodies":[{"content_type":"text/plain","content":"Grüße\\n"},{"content_type":"text/html","content":"<p>Grüße <img src=\\"cid:logo\\"></p>"}],"attachments":[{"name":"Prüfbericht.bin","content_type":"application/octet-stream","hash":"10fc3c51a152e90e5b90319b601d92ccf37290ef53c35ff92507687d8a911a08","size":2048},{"name":"logo.gif","content_type":"image/gif","hash":"610f5ae4d76e332636a17bd357fd6ce99029316a99d320280d4d77a746bf29e8","size":6,"cid":"logo"}]}
6642cabeb2c2101e1be85a4982c4ff07	{"version":1,"message_id":"<6642cabeb2c2101e1be85a4982c4ff07@sender.test>","from":{"email":"app@sender.test"},"to":[{"email":"bulk@example.org"}],"subject":"bulk","bodies":[{"content_type":"text/plain","content":"Grüße\\n"}]}
6642cabeb2ead01fb8dbe9bf33161749	{"version":1,"message_id":"<6642cabeb2ead01fb8dbe9bf33161749@sender.test>","from":{"email":"app@sender.test"},"to":[{"email":"suppressed@example.org"},{"email":"forgotten@example.org"}],"subject":"suppressed","bodies":[{"content_type":"text/plain","content":"Grüße\\n"}]}
6642cabeb37a202024a7607f75de98f5	{"version":1,"message_id":"<6642cabeb37a202024a7607f75de98f5@sender.test>","from":{"email":"app@sender.test"},"to":[{"email":"paused@example.org"}],"subject":"paused","bodies":[{"content_type":"text/plain","content":"Grüße\\n"}]}
6642cabeb3b45021e1c9082132e1b75c	{"text":"Grüße 🎉","numbers":[1,2.5,null]}
6642cabeb3d320224b9c7eb36652c09b	{"total":"12.50","issued":"2020-01-02T03:04:00Z"}
6642cabeb492402374f4b6266855d76e	{"version":1,"message_id":"<6642cabeb492402374f4b6266855d76e@sender.test>","from":{"email":"app@sender.test"},"to":[{"email":"future@example.org"}],"subject":"future","bodies":[{"content_type":"text/plain","content":"Grüße\\n"}]}
\.
COPY public.mailq_schema (version, synced_at) FROM stdin;
1	0
\.
COPY public.mailq_tags (tag, job_id) FROM stdin;
to:done@example.org	6642cabea7526018abeef582d2e0f220
subject:done	6642cabea7526018abeef582d2e0f220
to:refused@example.org	6642cabeac453019d578e8217bb79bc4
subject:refused	6642cabeac453019d578e8217bb79bc4
to:accepted@example.org	6642cabeac9bd01a0df14fe449a4c36e
to:deferred@example.org	6642cabeac9bd01a0df14fe449a4c36e
subject:accepted	6642cabeac9bd01a0df14fe449a4c36e
to:abandoned@example.org	6642cabeb1b9f01b4ae8bd11bc02bb7e
subject:abandoned	6642cabeb1b9f01b4ae8bd11bc02bb7e
to:cancelled@example.org	6642cabeb22b601c0a020a2432981044
subject:cancelled	6642cabeb22b601c0a020a2432981044
to:waiting@example.org	6642cabeb284c01d27607dcac34961f6
to:cc@example.org	6642cabeb284c01d27607dcac34961f6
to:bcc@example.org	6642cabeb284c01d27607dcac34961f6
subject:waiting	6642cabeb284c01d27607dcac34961f6
to:bulk@example.org	6642cabeb2c2101e1be85a4982c4ff07
subject:bulk	6642cabeb2c2101e1be85a4982c4ff07
to:suppressed@example.org	6642cabeb2ead01fb8dbe9bf33161749
to:forgotten@example.org	6642cabeb2ead01fb8dbe9bf33161749
subject:suppressed	6642cabeb2ead01fb8dbe9bf33161749
to:paused@example.org	6642cabeb37a202024a7607f75de98f5
subject:paused	6642cabeb37a202024a7607f75de98f5
to:future@example.org	6642cabeb492402374f4b6266855d76e
subject:future	6642cabeb492402374f4b6266855d76e
\.
COPY public.mailq_values (name, value) FROM stdin;
suppressed:suppressed@example.org	{"reason":"asked to leave","at":1798992885919}
suppressed#1195016d6e994b1a06c9bdfdf833a4ecf9360fd67caca2986fea601697fd730b	{"reason":"forgotten on request","at":1798992885919}
paused	["held"]
\.
ALTER TABLE ONLY public.mailq_blob_uses
    ADD CONSTRAINT mailq_blob_uses_pkey PRIMARY KEY (hash, job_id);
ALTER TABLE ONLY public.mailq_blobs
    ADD CONSTRAINT mailq_blobs_pkey PRIMARY KEY (hash, copy, part);
ALTER TABLE ONLY public.mailq_jobs
    ADD CONSTRAINT mailq_jobs_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.mailq_payloads
    ADD CONSTRAINT mailq_payloads_pkey PRIMARY KEY (job_id);
ALTER TABLE ONLY public.mailq_schema
    ADD CONSTRAINT mailq_schema_pkey PRIMARY KEY (version);
ALTER TABLE ONLY public.mailq_tags
    ADD CONSTRAINT mailq_tags_pkey PRIMARY KEY (tag, job_id);
ALTER TABLE ONLY public.mailq_values
    ADD CONSTRAINT mailq_values_pkey PRIMARY KEY (name);
CREATE INDEX mailq_jobs_ended ON public.mailq_jobs USING btree (ended_at, state, queue) WHERE (ended_at IS NOT NULL);
CREATE UNIQUE INDEX mailq_jobs_key ON public.mailq_jobs USING btree (job_key) WHERE (job_key IS NOT NULL);
CREATE INDEX mailq_jobs_queue ON public.mailq_jobs USING btree (state, queue, id);
CREATE INDEX mailq_jobs_state ON public.mailq_jobs USING btree (state, id);
CREATE INDEX mailq_jobs_waiting ON public.mailq_jobs USING btree (track, due_at, id) WHERE (state = 'waiting'::text);
