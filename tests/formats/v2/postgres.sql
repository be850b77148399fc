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
CREATE TABLE public.mailq_batch_counts (
    batch text NOT NULL COLLATE pg_catalog."C",
    entry text NOT NULL COLLATE pg_catalog."C",
    from_state text NOT NULL COLLATE pg_catalog."C",
    to_state text NOT NULL COLLATE pg_catalog."C",
    jobs bigint NOT NULL
)
WITH (autovacuum_vacuum_scale_factor='0', autovacuum_vacuum_threshold='10000', autovacuum_vacuum_cost_delay='1', vacuum_index_cleanup='on', vacuum_truncate=off);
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
    claim_group text NOT NULL COLLATE pg_catalog."C"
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
CREATE TABLE public.mailq_job_extras (
    job_id text NOT NULL COLLATE pg_catalog."C",
    headers text,
    keep_until bigint
);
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
    value text NOT NULL,
    expires_at bigint
);
COPY public.mailq_batch_counts (batch, entry, from_state, to_state, jobs) FROM stdin;
import	7e8207270ba02eff		waiting	2
letters	8411a6e7d7bb59ea		waiting	1
letters	cd908ed3e06948ea	waiting	waiting	1
import	219512923b086938	waiting	waiting	2
\.
COPY public.mailq_blob_uses (hash, job_id) FROM stdin;
10fc3c51a152e90e5b90319b601d92ccf37290ef53c35ff92507687d8a911a08	6643d685fb19502e89c7a9ddca4d6a55
10fc3c51a152e90e5b90319b601d92ccf37290ef53c35ff92507687d8a911a08	6643d685fd1e90306f251a10db4731ab
\.
COPY public.mailq_blobs (hash, copy, part, data) FROM stdin;
10fc3c51a152e90e5b90319b601d92ccf37290ef53c35ff92507687d8a911a08	4fc06d502d33c5d6	0	\\x000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f202122232425262728292a2b2c2d2e2f303132333435363738393a3b3c3d3e3f404142434445464748494a4b4c4d4e4f505152535455565758595a5b5c5d5e5f606162636465666768696a6b6c6d6e6f707172737475767778797a7b7c7d7e7f808182838485868788898a8b8c8d8e8f909192939495969798999a9b9c9d9e9fa0a1a2a3a4a5a6a7a8a9aaabacadaeafb0b1b2b3b4b5b6b7b8b9babbbcbdbebfc0c1c2c3c4c5c6c7c8c9cacbcccdcecfd0d1d2d3d4d5d6d7d8d9dadbdcdddedfe0e1e2e3e4e5e6e7e8e9eaebecedeeeff0f1f2f3f4f5f6f7f8f9fafbfcfdfeff000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f202122232425262728292a2b2c2d2e2f303132333435363738393a3b3c3d3e3f404142434445464748494a4b4c4d4e4f505152535455565758595a5b5c5d5e5f606162636465666768696a6b6c6d6e6f707172737475767778797a7b7c7d7e7f808182838485868788898a8b8c8d8e8f909192939495969798999a9b9c9d9e9fa0a1a2a3a4a5a6a7a8a9aaabacadaeafb0b1b2b3b4b5b6b7b8b9babbbcbdbebfc0c1c2c3c4c5c6c7c8c9cacbcccdcecfd0d1d2d3d4d5d6d7d8d9dadbdcdddedfe0e1e2e3e4e5e6e7e8e9eaebecedeeeff0f1f2f3f4f5f6f7f8f9fafbfcfdfeff000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f202122232425262728292a2b2c2d2e2f303132333435363738393a3b3c3d3e3f404142434445464748494a4b4c4d4e4f505152535455565758595a5b5c5d5e5f606162636465666768696a6b6c6d6e6f707172737475767778797a7b7c7d7e7f808182838485868788898a8b8c8d8e8f909192939495969798999a9b9c9d9e9fa0a1a2a3a4a5a6a7a8a9aaabacadaeafb0b1b2b3b4b5b6b7b8b9babbbcbdbebfc0c1c2c3c4c5c6c7c8c9cacbcccdcecfd0d1d2d3d4d5d6d7d8d9dadbdcdddedfe0e1e2e3e4e5e6e7e8e9eaebecedeeeff0f1f2f3f4f5f6f7f8f9fafbfcfdfeff000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f202122232425262728292a2b2c2d2e2f303132333435363738393a3b3c3d3e3f404142434445464748494a4b4c4d4e4f505152535455565758595a5b5c5d5e5f606162636465666768696a6b6c6d6e6f707172737475767778797a7b7c7d7e7f808182838485868788898a8b8c8d8e8f909192939495969798999a9b9c9d9e9fa0a1a2a3a4a5a6a7a8a9aaabacadaeafb0b1b2b3b4b5b6b7b8b9babbbcbdbebfc0c1c2c3c4c5c6c7c8c9cacbcccdcecfd0d1d2d3d4d5d6d7d8d9dadbdcdddedfe0e1e2e3e4e5e6e7e8e9eaebecedeeeff0f1f2f3f4f5f6f7f8f9fafbfcfdfeff000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f202122232425262728292a2b2c2d2e2f303132333435363738393a3b3c3d3e3f404142434445464748494a4b4c4d4e4f505152535455565758595a5b5c5d5e5f606162636465666768696a6b6c6d6e6f707172737475767778797a7b7c7d7e7f808182838485868788898a8b8c8d8e8f909192939495969798999a9b9c9d9e9fa0a1a2a3a4a5a6a7a8a9aaabacadaeafb0b1b2b3b4b5b6b7b8b9babbbcbdbebfc0c1c2c3c4c5c6c7c8c9cacbcccdcecfd0d1d2d3d4d5d6d7d8d9dadbdcdddedfe0e1e2e3e4e5e6e7e8e9eaebecedeeeff0f1f2f3f4f5f6f7f8f9fafbfcfdfeff000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f202122232425262728292a2b2c2d2e2f303132333435363738393a3b3c3d3e3f404142434445464748494a4b4c4d4e4f505152535455565758595a5b5c5d5e5f606162636465666768696a6b6c6d6e6f707172737475767778797a7b7c7d7e7f808182838485868788898a8b8c8d8e8f909192939495969798999a9b9c9d9e9fa0a1a2a3a4a5a6a7a8a9aaabacadaeafb0b1b2b3b4b5b6b7b8b9babbbcbdbebfc0c1c2c3c4c5c6c7c8c9cacbcccdcecfd0d1d2d3d4d5d6d7d8d9dadbdcdddedfe0e1e2e3e4e5e6e7e8e9eaebecedeeeff0f1f2f3f4f5f6f7f8f9fafbfcfdfeff000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f202122232425262728292a2b2c2d2e2f303132333435363738393a3b3c3d3e3f404142434445464748494a4b4c4d4e4f505152535455565758595a5b5c5d5e5f606162636465666768696a6b6c6d6e6f707172737475767778797a7b7c7d7e7f808182838485868788898a8b8c8d8e8f909192939495969798999a9b9c9d9e9fa0a1a2a3a4a5a6a7a8a9aaabacadaeafb0b1b2b3b4b5b6b7b8b9babbbcbdbebfc0c1c2c3c4c5c6c7c8c9cacbcccdcecfd0d1d2d3d4d5d6d7d8d9dadbdcdddedfe0e1e2e3e4e5e6e7e8e9eaebecedeeeff0f1f2f3f4f5f6f7f8f9fafbfcfdfeff000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f202122232425262728292a2b2c2d2e2f303132333435363738393a3b3c3d3e3f404142434445464748494a4b4c4d4e4f505152535455565758595a5b5c5d5e5f606162636465666768696a6b6c6d6e6f707172737475767778797a7b7c7d7e7f808182838485868788898a8b8c8d8e8f909192939495969798999a9b9c9d9e9fa0a1a2a3a4a5a6a7a8a9aaabacadaeafb0b1b2b3b4b5b6b7b8b9babbbcbdbebfc0c1c2c3c4c5c6c7c8c9cacbcccdcecfd0d1d2d3d4d5d6d7d8d9dadbdcdddedfe0e1e2e3e4e5e6e7e8e9eaebecedeeeff0f1f2f3f4f5f6f7f8f9fafbfcfdfeff
\.
COPY public.mailq_job_extras (job_id, headers, keep_until) FROM stdin;
6643d685fe2770318b80739bb6ea16d1	\N	4952664767248
6643d6862d25603a15931d8b3fe0b1f7	{"mailq.metadata":{"order":7,"note":"Grüße"}}	\N
6643d6862f37d03e2d1aa53281c4134f	{"request":"r-42"}	\N
6643d685fb19502e89c7a9ddca4d6a55	{"mailq.metadata":{"order":7,"note":"Grüße"}}	4952664767237
\.
COPY public.mailq_jobs (id, name, queue, lane, priority, max_attempts, job_key, label, tags, blobs, created_at, expires_at, state, due_at, lease_until, attempts, lost_leases, revived, ended_at, error, result, history, token, claim_group) FROM stdin;
6643d685fcca102f776c5c99ec71f216	SendMailJob	default	mail	0	\N	secret	secret	to:secret@example.org\nsubject:secret		1799064767155	\N	done	1799064767155	0	1	0	0	1799064767234	\N	{"message_id":"<6643d685fcca102f776c5c99ec71f216@sender.test>","recipients":{"secret@example.org":{"status":"accepted","reply":"250 2.0.0 queued as 2-0"}},"unsubscribable":false}	\N	608c585294ee1259	default\tmail\t1000000
6643d685fd1e90306f251a10db4731ab	SendMailJob	default	mail	0	\N	failed	refused	to:refused@example.org\nto:accepted@example.org\nsubject:refused	10fc3c51a152e90e5b90319b601d92ccf37290ef53c35ff92507687d8a911a08	1799064767156	\N	failed	1799064767156	0	1	0	0	1799064767237	refused@example.org: 550 5.7.1 not today	{"message_id":"<6643d685fd1e90306f251a10db4731ab@sender.test>","recipients":{"refused@example.org":{"status":"refused","reply":"550 5.7.1 not today"},"accepted@example.org":{"status":"accepted","reply":"250 2.0.0 queued as 5-0"}},"tried_at":1799064767238,"codes":["550 5.7.1"],"unsubscribable":false,"events":[{"to":"accepted@example.org","kind":"accepted","at":1799064767237,"detail":"250 2.0.0 queued as 5-0"},{"to":"refused@example.org","kind":"refused","at":1799064767237,"detail":"550 5.7.1 not today"}]}	[{"number":1,"at":1799064767237,"error":"refused@example.org: 550 5.7.1 not today","note":"550 5.7.1 not today"}]	90d3184ad13fdbd7	default\tmail\t1000000
6643d685fe2770318b80739bb6ea16d1	SendMailJob	default	mail	0	\N	first-news	left	to:left@example.org\nsubject:left\nlist:news		1799064767162	\N	done	1799064767162	0	1	0	0	1799064767248	\N	{"message_id":"<6643d685fe2770318b80739bb6ea16d1@sender.test>","recipients":{"left@example.org":{"status":"accepted","reply":"250 2.0.0 queued as 2-1"}},"unsubscribable":true}	\N	45ad4eb914af9d97	default\tmail\t1000000
6643d685fb19502e89c7a9ddca4d6a55	SendMailJob	default	mail	0	\N	kept	kept	to:kept@example.org\nsubject:kept	10fc3c51a152e90e5b90319b601d92ccf37290ef53c35ff92507687d8a911a08	1799064767148	\N	done	1799064767148	0	1	0	0	1799064767237	\N	{"message_id":"<6643d685fb19502e89c7a9ddca4d6a55@sender.test>","recipients":{"kept@example.org":{"status":"bounced","reply":"552 5.2.2 full"}},"unsubscribable":false,"events":[{"to":"kept@example.org","kind":"accepted","at":1799064767237,"detail":"250 2.0.0 queued as 4-0"},{"to":"kept@example.org","kind":"bounced","at":1799064767362,"detail":"552 5.2.2 full","id":"abdd6f95db9a7069d5f99cbc"}]}	\N	aa14867147fd433f	default\tmail\t1000000
6643d68627190038de750cdc5f1ae110	SendMailJob	default	mail	-1	\N	batch:letters:497a0cfec24903e93aedd17240ab519b	member	to:member@example.org\nsubject:member\nbatch:letters\nmember:497a0cfec24903e93aedd17240ab519b:92c66cbc675ef108a79d		1799064767328	\N	waiting	1577836800000	0	0	0	0	\N	\N	\N	\N	65ec523ee818d334	default\tmailletters\t1000001
6643d686211c70367e082e98641f8424	kept_import	default		0	\N	batch:import:f5b405bff1dd3780d54d72bd2b5f3491		batch:import\nmember:f5b405bff1dd3780d54d72bd2b5f3491:		1799064767304	\N	waiting	1577836800000	0	0	0	0	\N	\N	\N	\N	65ec523ee818d334	default\timport\t1000000
6643d686211ba03583edbf419fe6f887	kept_import	default		0	\N	batch:import:2e3cd1b7e90ddecdbfafaa59a7c35a3d		batch:import\nmember:2e3cd1b7e90ddecdbfafaa59a7c35a3d:		1799064767304	\N	waiting	1577836800000	0	0	0	0	\N	\N	\N	\N	65ec523ee818d334	default\timport\t1000000
6643d6861f90503256c00c2836da1651	SendMailJob	default	mail	0	\N	running	abandoned	to:abandoned@example.org\nsubject:abandoned		1799064767297	\N	running	1799064767297	1577836800000	0	0	0	\N	\N	\N	\N	3f8d04f975394c99	default\tmail\t1000000
6643d6862f37d03e2d1aa53281c4134f	kept_export	default		0	\N	function				1799064767361	\N	waiting	1577836800000	0	0	0	0	\N	\N	\N	\N	65ec523ee818d334	default\t\t1000000
6643d6862f02a03d1b96c095433f5fc4	kept_sync	default	#limit-2e89834eaf23-e3b0c44298fc1c14	0	\N	ended		key-until:ended		1799064767361	\N	waiting	1577836800000	0	0	0	0	\N	\N	\N	\N	65ec523ee818d334	default\t#limit-2e89834eaf23-e3b0c44298fc1c14\t1000000
6643d6862ec7003cb21e5e25db970184	kept_sync	default	#limit-2e89834eaf23-e3b0c44298fc1c14	0	\N	started		key-until:started		1799064767360	\N	waiting	1577836800000	0	0	0	0	\N	\N	\N	\N	65ec523ee818d334	default\t#limit-2e89834eaf23-e3b0c44298fc1c14\t1000000
6643d6862d72103b94424a86d394f718	kept_call	default		0	\N	limited				1799064767354	\N	waiting	1577836800000	0	0	0	0	\N	\N	\N	\N	65ec523ee818d334	default\t\t1000000
6643d6862d25603a15931d8b3fe0b1f7	SendMailJob	default	mail	0	\N	reader	reader	to:reader@example.org\nsubject:reader\nlist:news		1799064767353	\N	waiting	1577836800000	0	0	0	0	\N	\N	\N	\N	65ec523ee818d334	default\tmail\t1000000
6643d6862cd2a0399ee9ee772e5e2fd6	SendMailJob	default	mail	0	\N	left	left	to:left@example.org\nsubject:left\nlist:news		1799064767352	\N	waiting	1577836800000	0	0	0	0	\N	\N	\N	\N	65ec523ee818d334	default\tmail\t1000000
\.
COPY public.mailq_payloads (job_id, payload) FROM stdin;
6643d685fb19502e89c7a9ddca4d6a55	{"version":1,"message_id":"<6643d685fb19502e89c7a9ddca4d6a55@sender.test>","from":{"email":"app@sender.test"},"to":[{"email":"kept@example.org"}],"subject":"kept","bodies":[{"content_type":"text/plain","content":"Grüße\\n"}],"attachments":[{"name":"Prüfbericht.bin","content_type":"application/octet-stream","hash":"10fc3c51a152e90e5b90319b601d92ccf37290ef53c35ff92507687d8a911a08","size":2048}],"metadata":{"order":7,"note":"Grüße"}}
6643d685fd1e90306f251a10db4731ab	{"version":1,"message_id":"<6643d685fd1e90306f251a10db4731ab@sender.test>","from":{"email":"app@sender.test"},"to":[{"email":"refused@example.org"},{"email":"accepted@example.org"}],"subject":"refused","bodies":[{"content_type":"text/plain","content":"Grüße\\n"}],"attachments":[{"name":"Prüfbericht.bin","content_type":"application/octet-stream","hash":"10fc3c51a152e90e5b90319b601d92ccf37290ef53c35ff92507687d8a911a08","size":2048}]}
6643d685fe2770318b80739bb6ea16d1	{"version":1,"message_id":"<6643d685fe2770318b80739bb6ea16d1@sender.test>","from":{"email":"app@sender.test"},"to":[{"email":"left@example.org"}],"subject":"left","bodies":[{"content_type":"text/plain","content":"Grüße\\n"}],"mailing_list":"news"}
6643d6861f90503256c00c2836da1651	{"version":1,"message_id":"<6643d6861f90503256c00c2836da1651@sender.test>","from":{"email":"app@sender.test"},"to":[{"email":"abandoned@example.org"}],"subject":"abandoned","bodies":[{"content_type":"text/plain","content":"Grüße\\n"}]}
6643d686211ba03583edbf419fe6f887	{"row":2}
6643d686211c70367e082e98641f8424	{"row":3}
6643d68627190038de750cdc5f1ae110	{"version":1,"message_id":"<6643d68627190038de750cdc5f1ae110@sender.test>","from":{"email":"app@sender.test"},"to":[{"email":"member@example.org"}],"subject":"member","bodies":[{"content_type":"text/plain","content":"Grüße\\n"}]}
6643d6862cd2a0399ee9ee772e5e2fd6	{"version":1,"message_id":"<6643d6862cd2a0399ee9ee772e5e2fd6@sender.test>","from":{"email":"app@sender.test"},"to":[{"email":"left@example.org"}],"subject":"left","bodies":[{"content_type":"text/plain","content":"Grüße\\n"}],"mailing_list":"news"}
6643d6862d25603a15931d8b3fe0b1f7	{"version":1,"message_id":"<6643d6862d25603a15931d8b3fe0b1f7@sender.test>","from":{"email":"app@sender.test"},"to":[{"email":"reader@example.org"}],"subject":"reader","headers":[["X-Order","7"]],"bodies":[{"content_type":"text/plain","content":"Grüße\\n"}],"tags":["january"],"metadata":{"order":7,"note":"Grüße"},"mailing_list":"news"}
6643d6862d72103b94424a86d394f718	{"customer":7}
6643d6862ec7003cb21e5e25db970184	{"until":"started"}
6643d6862f02a03d1b96c095433f5fc4	{"until":"ended"}
6643d6862f37d03e2d1aa53281c4134f	{"customer":7,"since":"2020-01-02"}
\.
COPY public.mailq_schema (version, synced_at) FROM stdin;
2	0
\.
COPY public.mailq_tags (tag, job_id) FROM stdin;
to:kept@example.org	6643d685fb19502e89c7a9ddca4d6a55
subject:kept	6643d685fb19502e89c7a9ddca4d6a55
to:secret@example.org	6643d685fcca102f776c5c99ec71f216
subject:secret	6643d685fcca102f776c5c99ec71f216
to:refused@example.org	6643d685fd1e90306f251a10db4731ab
to:accepted@example.org	6643d685fd1e90306f251a10db4731ab
subject:refused	6643d685fd1e90306f251a10db4731ab
to:left@example.org	6643d685fe2770318b80739bb6ea16d1
subject:left	6643d685fe2770318b80739bb6ea16d1
list:news	6643d685fe2770318b80739bb6ea16d1
to:abandoned@example.org	6643d6861f90503256c00c2836da1651
subject:abandoned	6643d6861f90503256c00c2836da1651
batch:import	6643d686211ba03583edbf419fe6f887
member:2e3cd1b7e90ddecdbfafaa59a7c35a3d:	6643d686211ba03583edbf419fe6f887
batch:import	6643d686211c70367e082e98641f8424
member:f5b405bff1dd3780d54d72bd2b5f3491:	6643d686211c70367e082e98641f8424
to:member@example.org	6643d68627190038de750cdc5f1ae110
subject:member	6643d68627190038de750cdc5f1ae110
batch:letters	6643d68627190038de750cdc5f1ae110
member:497a0cfec24903e93aedd17240ab519b:92c66cbc675ef108a79d	6643d68627190038de750cdc5f1ae110
to:left@example.org	6643d6862cd2a0399ee9ee772e5e2fd6
subject:left	6643d6862cd2a0399ee9ee772e5e2fd6
list:news	6643d6862cd2a0399ee9ee772e5e2fd6
to:reader@example.org	6643d6862d25603a15931d8b3fe0b1f7
subject:reader	6643d6862d25603a15931d8b3fe0b1f7
list:news	6643d6862d25603a15931d8b3fe0b1f7
key-until:started	6643d6862ec7003cb21e5e25db970184
key-until:ended	6643d6862f02a03d1b96c095433f5fc4
\.
COPY public.mailq_values (name, value, expires_at) FROM stdin;
clock	1799064767016	\N
relay:default	{"accepted_at":1799064767099}	1799151167113
batch-members:letters:6643d685f733802c6c09f47c5d622f0d	[["6643d685d6ccb02b433336140bc275b0","62e72caf8d08317de21cc54ab911b2e5",["2dba860e3bbe2413fcac"],"done"]]	\N
batch-members:import:6643d685f7f0002d6e0b1a342f7290e6	[["6643d685d367102a57d70f30a88f71c3","e54efd743d89cbcf50752657d35e6909",[],"done"]]	\N
batch:import	{"name":"import","created":1799064766990,"pruned":{"done":1},"due":1799064767304}	\N
batch-callback:import	{"job":{"id":"6643d6862113d033274eb5b011365fe5","name":"kept_callback","queue":"default","lane":"","priority":0,"max_attempts":null,"key":null,"label":"","tags":[],"blobs":[],"created":1799064767303,"expires":null,"headers":null,"state":"waiting","due":1799064767303,"lease":0,"attempts":0,"lost":0,"revived":0,"ended":null,"error":null,"result":null,"history":null,"keep_until":null,"token":"","payload":"eyJ0ZXh0IjoiR3LDvMOfZSJ9"},"ready":true}	\N
paused-batches	["import"]	\N
batch:letters	{"name":"letters","created":1799064767003,"pruned":{"done":1},"due":1799064767328}	\N
event:6643d685fb19502e89c7a9ddca4d6a55:abdd6f95db9a7069d5f99cbc	{"event":{"kind":"bounced","recipient":"kept@example.org","job_id":"6643d685fb19502e89c7a9ddca4d6a55","message_id":"<6643d685fb19502e89c7a9ddca4d6a55@sender.test>","reason":"552 5.2.2 full","at":1799064767362,"id":"abdd6f95db9a7069d5f99cbc","metadata":{"order":7,"note":"Grüße"}},"expires":4952664767362}	4952664767362
unsubscribed:news :left@example.org	{"reason":"used the unsubscribe link","at":1799064767369,"by_link":true}	\N
event:6643d685fe2770318b80739bb6ea16d1:f075edf8445ecf706b2cea8d	{"event":{"kind":"unsubscribed","recipient":"left@example.org","job_id":"6643d685fe2770318b80739bb6ea16d1","message_id":"<6643d685fe2770318b80739bb6ea16d1@sender.test>","reason":"used the unsubscribe link","at":1799064767369,"id":"f075edf8445ecf706b2cea8d","mailing_list":"news","metadata":{}},"expires":4952664767369}	4952664767369
\.
ALTER TABLE ONLY public.mailq_batch_counts
    ADD CONSTRAINT mailq_batch_counts_pkey PRIMARY KEY (batch, entry, from_state);
ALTER TABLE ONLY public.mailq_blob_uses
    ADD CONSTRAINT mailq_blob_uses_pkey PRIMARY KEY (hash, job_id);
ALTER TABLE ONLY public.mailq_blobs
    ADD CONSTRAINT mailq_blobs_pkey PRIMARY KEY (hash, copy, part);
ALTER TABLE ONLY public.mailq_job_extras
    ADD CONSTRAINT mailq_job_extras_pkey PRIMARY KEY (job_id);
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
CREATE INDEX mailq_job_extras_keep ON public.mailq_job_extras USING btree (keep_until) WHERE (keep_until IS NOT NULL);
CREATE INDEX mailq_jobs_ended ON public.mailq_jobs USING btree (ended_at, state, queue) WHERE (ended_at IS NOT NULL);
CREATE UNIQUE INDEX mailq_jobs_key ON public.mailq_jobs USING btree (job_key) WHERE (job_key IS NOT NULL);
CREATE INDEX mailq_jobs_queue ON public.mailq_jobs USING btree (state, queue, id);
CREATE INDEX mailq_jobs_state ON public.mailq_jobs USING btree (state, id);
CREATE INDEX mailq_jobs_waiting ON public.mailq_jobs USING btree (claim_group, due_at, id) WHERE (state = 'waiting'::text);
CREATE INDEX mailq_values_expiry ON public.mailq_values USING btree (expires_at) WHERE (expires_at IS NOT NULL);
