SELECT pg_catalog.set_config('search_path', '', false);
CREATE FUNCTION public.sendledger_outbox_insert() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
BEGIN
    IF octet_length(NEW.key) > 2000 THEN
        NEW.key := left(NEW.key, 500) || encode(sha256(convert_to(NEW.key, 'UTF8')), 'hex');
    END IF;
    PERFORM pg_notify('sendledger', '');
    RETURN NEW;
END $$;
CREATE TABLE public.sendledger_actions (
    id bigint NOT NULL,
    at double precision NOT NULL,
    operator text NOT NULL,
    action text NOT NULL,
    target text NOT NULL,
    seq bigint,
    detail text
);
CREATE SEQUENCE public.sendledger_actions_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.sendledger_actions_id_seq OWNED BY public.sendledger_actions.id;
CREATE TABLE public.sendledger_attempts (
    seq bigint NOT NULL,
    number integer NOT NULL,
    provider text NOT NULL,
    started_at double precision NOT NULL,
    ended_at double precision NOT NULL,
    outcome text NOT NULL,
    reason text,
    detail text,
    provider_id text,
    late boolean DEFAULT false NOT NULL
);
CREATE TABLE public.sendledger_contents (
    seq bigint NOT NULL,
    sealed boolean NOT NULL,
    data bytea NOT NULL
);
CREATE TABLE public.sendledger_counters (
    name text NOT NULL,
    subject text NOT NULL,
    kind text NOT NULL,
    total bigint NOT NULL
);
CREATE TABLE public.sendledger_early_events (
    id bigint NOT NULL,
    at double precision NOT NULL,
    provider text NOT NULL,
    provider_id text NOT NULL,
    event text NOT NULL
);
CREATE SEQUENCE public.sendledger_early_events_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.sendledger_early_events_id_seq OWNED BY public.sendledger_early_events.id;
CREATE TABLE public.sendledger_incidents (
    id text NOT NULL,
    open_key text,
    condition text NOT NULL,
    subject text NOT NULL,
    title text NOT NULL,
    opened_at double precision NOT NULL,
    seen_at double precision NOT NULL
);
CREATE TABLE public.sendledger_ledger (
    id text NOT NULL,
    restored_at double precision
);
CREATE TABLE public.sendledger_limits (
    name text NOT NULL,
    used double precision NOT NULL,
    until double precision NOT NULL
);
CREATE TABLE public.sendledger_marks (
    name text NOT NULL,
    at double precision NOT NULL
);
CREATE TABLE public.sendledger_messages (
    seq bigint NOT NULL,
    id text NOT NULL,
    key text NOT NULL,
    fingerprint text NOT NULL,
    recipient text NOT NULL,
    recipient_count integer NOT NULL,
    subject text NOT NULL,
    size integer NOT NULL,
    revision integer DEFAULT 1 NOT NULL,
    origin text,
    run_id bigint,
    sealed_with text,
    channel text NOT NULL,
    lane text NOT NULL,
    provider text NOT NULL,
    on_unknown text,
    max_attempts integer,
    created_at double precision NOT NULL,
    expires_at double precision NOT NULL,
    state text NOT NULL,
    reason text,
    detail text,
    due_at double precision,
    cancelled_at double precision,
    redriven_at double precision,
    finished_at double precision,
    accepted_at double precision,
    provider_id text,
    delivery text,
    delivery_raw text,
    observed_at double precision,
    poll_at double precision,
    attempts integer DEFAULT 0 NOT NULL,
    failures integer DEFAULT 0 NOT NULL,
    started_at double precision,
    provider_type text,
    lease_id bigint,
    lease_until double precision,
    in_doubt boolean DEFAULT false NOT NULL,
    resend_allowed boolean DEFAULT false NOT NULL,
    key_used_at double precision,
    settled_at double precision,
    CONSTRAINT sendledger_messages_certain CHECK (((state <> 'dead'::text) OR (NOT in_doubt))),
    CONSTRAINT sendledger_messages_doubt CHECK (((state <> 'unknown'::text) OR in_doubt)),
    CONSTRAINT sendledger_messages_finished CHECK (((state = ANY (ARRAY['sent'::text, 'dead'::text, 'suppressed'::text, 'cancelled'::text])) = (finished_at IS NOT NULL))),
    CONSTRAINT sendledger_messages_lane CHECK ((lane = ANY (ARRAY['urgent'::text, 'normal'::text, 'bulk'::text]))),
    CONSTRAINT sendledger_messages_leased CHECK (((state = 'sending'::text) = (lease_until IS NOT NULL))),
    CONSTRAINT sendledger_messages_state CHECK ((state = ANY (ARRAY['held'::text, 'queued'::text, 'sending'::text, 'retrying'::text, 'unknown'::text, 'sent'::text, 'dead'::text, 'suppressed'::text, 'cancelled'::text])))
);
CREATE SEQUENCE public.sendledger_messages_seq_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.sendledger_messages_seq_seq OWNED BY public.sendledger_messages.seq;
CREATE TABLE public.sendledger_migrations (
    version_num character varying(32) NOT NULL
);
CREATE TABLE public.sendledger_notices (
    id text NOT NULL,
    run_id bigint,
    created_at double precision NOT NULL,
    body text NOT NULL,
    due_at double precision,
    attempts integer DEFAULT 0 NOT NULL
);
CREATE TABLE public.sendledger_observations (
    id bigint NOT NULL,
    seq bigint NOT NULL,
    at double precision NOT NULL,
    source text NOT NULL,
    status text NOT NULL,
    raw text,
    happened_at double precision,
    event_id text,
    detail text,
    provider_id text
);
CREATE SEQUENCE public.sendledger_observations_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.sendledger_observations_id_seq OWNED BY public.sendledger_observations.id;
CREATE TABLE public.sendledger_outbox (
    id bigint NOT NULL,
    key text,
    recipient text,
    template text,
    data text,
    subject text,
    text text,
    html text,
    options text,
    inserted_at double precision DEFAULT (EXTRACT(epoch FROM clock_timestamp()))::double precision,
    needs_secret_key boolean,
    taken_at double precision,
    message_id text
);
ALTER TABLE public.sendledger_outbox ALTER COLUMN id ADD GENERATED BY DEFAULT AS IDENTITY (
    SEQUENCE NAME public.sendledger_outbox_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE VIEW public.sendledger_outbox_status AS
 SELECT o.key,
        CASE
            WHEN (o.taken_at IS NULL) THEN 'waiting'::text
            ELSE m.state
        END AS state,
    m.reason,
        CASE
            WHEN o.needs_secret_key THEN 'It is sealed, and waits for a worker that has `secret_keys`.'::text
            ELSE m.detail
        END AS detail,
    o.message_id,
    COALESCE(m.attempts, 0) AS attempts,
    m.delivery,
    o.inserted_at,
    m.accepted_at
   FROM (public.sendledger_outbox o
     LEFT JOIN public.sendledger_messages m ON ((m.id = o.message_id)));
CREATE TABLE public.sendledger_plans (
    run_id bigint NOT NULL,
    data bytea NOT NULL
);
CREATE TABLE public.sendledger_providers (
    name text NOT NULL,
    seen_at double precision DEFAULT 0 NOT NULL,
    paused_for text,
    paused_at double precision,
    reason text,
    detail text,
    probe_at double precision DEFAULT 0 NOT NULL,
    probes integer DEFAULT 0 NOT NULL,
    streak integer DEFAULT 0 NOT NULL,
    last_failed bigint,
    hold_until double precision DEFAULT 0 NOT NULL,
    held_at double precision DEFAULT 0 NOT NULL,
    holds integer DEFAULT 0 NOT NULL,
    paced_until double precision DEFAULT 0 NOT NULL,
    look_up_after double precision DEFAULT 0 NOT NULL,
    poll_after double precision DEFAULT 0 NOT NULL
);
CREATE TABLE public.sendledger_publications (
    seq bigint NOT NULL,
    lane text NOT NULL,
    attempts integer NOT NULL,
    again_at double precision NOT NULL
);
CREATE TABLE public.sendledger_recipients (
    seq bigint NOT NULL,
    address text NOT NULL,
    refusal text
);
CREATE TABLE public.sendledger_reset_accounts (
    user_id text NOT NULL,
    revoked_at double precision
);
CREATE TABLE public.sendledger_reset_requests (
    id text NOT NULL,
    created_at double precision NOT NULL,
    method text NOT NULL,
    address_digest text NOT NULL,
    sealed_with text,
    sealed_address bytea,
    due_at double precision,
    failed_look_ups integer DEFAULT 0 NOT NULL,
    decision text,
    decided_at double precision,
    detail text,
    user_id text,
    attempt integer,
    message_id text
);
CREATE TABLE public.sendledger_reset_tokens (
    digest text NOT NULL,
    is_code boolean NOT NULL,
    request_id text NOT NULL,
    user_id text NOT NULL,
    address_digest text NOT NULL,
    sealed_address bytea,
    message_id text,
    expires_at double precision NOT NULL,
    consumed_at double precision,
    voided_at double precision
);
CREATE TABLE public.sendledger_runs (
    id bigint NOT NULL,
    report text NOT NULL,
    period text NOT NULL,
    revision integer NOT NULL,
    created_at double precision NOT NULL,
    due_at double precision NOT NULL,
    expires_at double precision NOT NULL,
    open_until double precision NOT NULL,
    plan_id text,
    template_digest text,
    total integer,
    built integer DEFAULT 0 NOT NULL,
    build_after double precision DEFAULT 0 NOT NULL,
    error text,
    hold text,
    built_at double precision,
    approved_at double precision,
    paused_at double precision,
    cancelled_at double precision,
    superseded_at double precision,
    source_digest text,
    accounting text,
    warning text
);
CREATE SEQUENCE public.sendledger_runs_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.sendledger_runs_id_seq OWNED BY public.sendledger_runs.id;
CREATE TABLE public.sendledger_schedules (
    report text NOT NULL,
    expression text,
    timezone text NOT NULL,
    next_at double precision NOT NULL,
    paused_at double precision
);
CREATE TABLE public.sendledger_summaries (
    run_id bigint NOT NULL,
    digest text NOT NULL,
    plan_id text,
    verdict text,
    reason text,
    text text,
    model text,
    tokens bigint DEFAULT 0 NOT NULL,
    lease_until double precision
);
CREATE TABLE public.sendledger_summary_usage (
    run_id bigint NOT NULL,
    tokens bigint NOT NULL
);
CREATE TABLE public.sendledger_suppressions (
    address text NOT NULL,
    scope text NOT NULL,
    reason text NOT NULL,
    detail text,
    created_at double precision NOT NULL,
    seq bigint
);
CREATE TABLE public.sendledger_tallies (
    hour bigint NOT NULL,
    run_id bigint NOT NULL,
    lane text NOT NULL,
    provider text NOT NULL,
    attempts integer NOT NULL,
    total bigint NOT NULL
);
CREATE TABLE public.sendledger_ticks (
    report text NOT NULL,
    at double precision NOT NULL,
    period text NOT NULL,
    cause text NOT NULL
);
CREATE TABLE public.sendledger_usage (
    provider text NOT NULL,
    counts_until bigint NOT NULL,
    recipients integer NOT NULL
);
ALTER TABLE ONLY public.sendledger_actions ALTER COLUMN id SET DEFAULT nextval('public.sendledger_actions_id_seq'::regclass);
ALTER TABLE ONLY public.sendledger_early_events ALTER COLUMN id SET DEFAULT nextval('public.sendledger_early_events_id_seq'::regclass);
ALTER TABLE ONLY public.sendledger_messages ALTER COLUMN seq SET DEFAULT nextval('public.sendledger_messages_seq_seq'::regclass);
ALTER TABLE ONLY public.sendledger_observations ALTER COLUMN id SET DEFAULT nextval('public.sendledger_observations_id_seq'::regclass);
ALTER TABLE ONLY public.sendledger_runs ALTER COLUMN id SET DEFAULT nextval('public.sendledger_runs_id_seq'::regclass);
INSERT INTO public.sendledger_actions VALUES (1, 1772434802.9702716, 'sample-operator', 'resolve', 'a82b4ccaf8fec7c4d9fab905ab057d2d', 11, 'sent');
INSERT INTO public.sendledger_actions VALUES (2, 1772434802.9765496, 'sample-operator', 'suppress', 'suppressed@example.com', NULL, 'all');
INSERT INTO public.sendledger_actions VALUES (3, 1772434803.1154475, 'sample-operator', 'cancel', 'ee6d88f16bba25eda324a2bb8a22a3e7', 13, NULL);
INSERT INTO public.sendledger_attempts VALUES (1, 1, 'scripted', 1772434800.6741726, 1772434800.6874495, 'accepted', NULL, NULL, 'scripted-5ab6beba2ade4cbd9e06d2381701dfd8', false);
INSERT INTO public.sendledger_attempts VALUES (2, 1, 'scripted', 1772434800.9698966, 1772434800.9757583, 'accepted', NULL, NULL, 'scripted-8fc32d0249ac136d1c67ce6b4bfd6471', false);
INSERT INTO public.sendledger_attempts VALUES (3, 1, 'scripted', 1772434800.9698966, 1772434800.975797, 'accepted', NULL, NULL, 'scripted-a75eb5ecd5cf06e3362059ef6e7219d4', false);
INSERT INTO public.sendledger_attempts VALUES (4, 1, 'scripted', 1772434801.1788225, 1772434801.18944, 'accepted', NULL, NULL, 'scripted-8acd77dfc9f6d492186dcaf1be365e04', false);
INSERT INTO public.sendledger_attempts VALUES (7, 1, 'scripted', 1772434801.5503016, 1772434801.5853682, 'accepted', NULL, NULL, 'scripted-5bf55862ee84a4bd2f55567e9c97ae5b', false);
INSERT INTO public.sendledger_attempts VALUES (8, 1, 'scripted', 1772434802.0075796, 1772434802.010528, 'accepted', NULL, NULL, 'scripted-4e7e3700354d4b1194786eba122e13c7', false);
INSERT INTO public.sendledger_attempts VALUES (9, 1, 'scripted', 1772434802.3888445, 1772434802.4101632, 'rejected', 'refused', 'The content was refused.', NULL, false);
INSERT INTO public.sendledger_attempts VALUES (10, 1, 'scripted', 1772434802.6472816, 1772434802.6789103, 'unknown', 'reply_lost', 'The reply was lost.', NULL, false);
INSERT INTO public.sendledger_attempts VALUES (11, 1, 'scripted', 1772434802.8595216, 1772434802.876203, 'unknown', 'reply_lost', 'The reply was lost.', NULL, false);
INSERT INTO public.sendledger_attempts VALUES (14, 1, 'scripted', 1772434803.2419515, 1772434803.2509704, 'accepted', NULL, NULL, 'scripted-781c9e7fe7dcb047b3ab810dc2d6934b', false);
INSERT INTO public.sendledger_attempts VALUES (15, 1, 'scripted', 1772434803.3853555, 1772434803.4081848, 'temporary', 'deferred', 'Busy.', NULL, false);
INSERT INTO public.sendledger_contents VALUES (1, false, '\x7b2273656e646572223a5b22646576656c6f706d656e74406578616d706c652e636f6d222c2273656e646c6564676572225d2c22746f223a5b5b226f7073406578616d706c652e636f6d222c22225d5d2c227375626a656374223a225b73656e646c65646765725d20412072756e206f66206461696c7920646964206e6f742068617070656e222c2268656164657273223a5b5b224175746f2d5375626d6974746564222c226175746f2d67656e657261746564225d5d2c2274657874223a3130347d0a412072756e206f66206461696c7920646964206e6f742068617070656e2e0a0a497473207363686564756c652066656c6c206475652c20616e64206e6f2072756e2077617320737461727465642e20536565206073656e646c656467657220737461747573602e0a');
INSERT INTO public.sendledger_contents VALUES (2, false, '\x7b2273656e646572223a5b22646576656c6f706d656e74406578616d706c652e636f6d222c2273656e646c6564676572225d2c22746f223a5b5b226f776e657231406578616d706c652e636f6d222c22225d5d2c227375626a656374223a225265706f727420666f7220323032362d30332d3032222c2274657874223a372c226174746163686d656e7473223a5b5b32312c226461696c792d323032362d30332d30322e637376222c22746578742f637376222c6e756c6c5d5d7d0a556e6974205531efbbbf6f776e65722c756e69740d0a312c55310d0a');
INSERT INTO public.sendledger_contents VALUES (3, false, '\x7b2273656e646572223a5b22646576656c6f706d656e74406578616d706c652e636f6d222c2273656e646c6564676572225d2c22746f223a5b5b226f776e657232406578616d706c652e636f6d222c22225d5d2c227375626a656374223a225265706f727420666f7220323032362d30332d3032222c2274657874223a372c226174746163686d656e7473223a5b5b32312c226461696c792d323032362d30332d30322e637376222c22746578742f637376222c6e756c6c5d5d7d0a556e6974205532efbbbf6f776e65722c756e69740d0a322c55320d0a');
INSERT INTO public.sendledger_contents VALUES (4, false, '\x7b2273656e646572223a5b22646576656c6f706d656e74406578616d706c652e636f6d222c2273656e646c6564676572225d2c22746f223a5b5b226f7073406578616d706c652e636f6d222c22225d5d2c227375626a656374223a225b73656e646c65646765725d206461696c792f323032362d30332d30322066696e69736865643a2032206f6620322073656e74222c2268656164657273223a5b5b224175746f2d5375626d6974746564222c226175746f2d67656e657261746564225d5d2c2274657874223a34397d0a6461696c792f323032362d30332d30322066696e69736865643a2032206f6620322073656e742e0a0a73656e743a20320a');
INSERT INTO public.sendledger_contents VALUES (5, false, '\x7b2273656e646572223a5b22646576656c6f706d656e74406578616d706c652e636f6d222c2273656e646c6564676572225d2c22746f223a5b5b226f776e657231406578616d706c652e636f6d222c22225d5d2c227375626a656374223a225265706f727420666f7220323032362d30332d3032222c2274657874223a372c226174746163686d656e7473223a5b5b32312c2273746174656d656e742d323032362d30332d30322e637376222c22746578742f637376222c6e756c6c5d5d7d0a556e6974205531efbbbf6f776e65722c756e69740d0a312c55310d0a');
INSERT INTO public.sendledger_contents VALUES (6, false, '\x7b2273656e646572223a5b22646576656c6f706d656e74406578616d706c652e636f6d222c2273656e646c6564676572225d2c22746f223a5b5b226f776e657232406578616d706c652e636f6d222c22225d5d2c227375626a656374223a225265706f727420666f7220323032362d30332d3032222c2274657874223a372c226174746163686d656e7473223a5b5b32312c2273746174656d656e742d323032362d30332d30322e637376222c22746578742f637376222c6e756c6c5d5d7d0a556e6974205532efbbbf6f776e65722c756e69740d0a322c55320d0a');
INSERT INTO public.sendledger_contents VALUES (7, false, '\x7b2273656e646572223a5b22646576656c6f706d656e74406578616d706c652e636f6d222c2273656e646c6564676572225d2c22746f223a5b5b2264656c697665726564406578616d706c652e636f6d222c22225d5d2c227375626a656374223a2253616d706c653a2064656c697665726564222c2274657874223a32367d0a5a6fc3ab27732064656c697665726564206d61696c20f09f8fa0');
INSERT INTO public.sendledger_contents VALUES (8, false, '\x7b2273656e646572223a5b22646576656c6f706d656e74406578616d706c652e636f6d222c2273656e646c6564676572225d2c22746f223a5b5b226f7574626f782d74616b656e406578616d706c652e636f6d222c22225d5d2c227375626a656374223a2246726f6d2053514c222c2274657874223a31317d0a53616d706c6520626f6479');
INSERT INTO public.sendledger_contents VALUES (9, false, '\x7b2273656e646572223a5b22646576656c6f706d656e74406578616d706c652e636f6d222c2273656e646c6564676572225d2c22746f223a5b5b2264656164406578616d706c652e636f6d222c22225d5d2c227375626a656374223a2253616d706c653a2064656164222c2274657874223a32317d0a5a6fc3ab27732064656164206d61696c20f09f8fa0');
INSERT INTO public.sendledger_contents VALUES (10, false, '\x7b2273656e646572223a5b22646576656c6f706d656e74406578616d706c652e636f6d222c2273656e646c6564676572225d2c22746f223a5b5b22756e6b6e6f776e406578616d706c652e636f6d222c22225d5d2c227375626a656374223a2253616d706c653a20756e6b6e6f776e222c2274657874223a32347d0a5a6fc3ab277320756e6b6e6f776e206d61696c20f09f8fa0');
INSERT INTO public.sendledger_contents VALUES (11, false, '\x7b2273656e646572223a5b22646576656c6f706d656e74406578616d706c652e636f6d222c2273656e646c6564676572225d2c22746f223a5b5b227265736f6c766564406578616d706c652e636f6d222c22225d5d2c227375626a656374223a2253616d706c653a207265736f6c766564222c2274657874223a32357d0a5a6fc3ab2773207265736f6c766564206d61696c20f09f8fa0');
INSERT INTO public.sendledger_contents VALUES (12, false, '\x7b2273656e646572223a5b22646576656c6f706d656e74406578616d706c652e636f6d222c2273656e646c6564676572225d2c22746f223a5b5b2273757070726573736564406578616d706c652e636f6d222c22225d5d2c227375626a656374223a2253616d706c653a2073757070726573736564222c2274657874223a32377d0a5a6fc3ab27732073757070726573736564206d61696c20f09f8fa0');
INSERT INTO public.sendledger_contents VALUES (13, false, '\x7b2273656e646572223a5b22646576656c6f706d656e74406578616d706c652e636f6d222c2273656e646c6564676572225d2c22746f223a5b5b2263616e63656c6c6564406578616d706c652e636f6d222c22225d5d2c227375626a656374223a2253616d706c653a2063616e63656c6c6564222c2274657874223a32367d0a5a6fc3ab27732063616e63656c6c6564206d61696c20f09f8fa0');
INSERT INTO public.sendledger_contents VALUES (15, false, '\x7b2273656e646572223a5b22646576656c6f706d656e74406578616d706c652e636f6d222c2273656e646c6564676572225d2c22746f223a5b5b227265747279696e67406578616d706c652e636f6d222c22225d5d2c227375626a656374223a2253616d706c653a207265747279696e67222c2274657874223a32357d0a5a6fc3ab2773207265747279696e67206d61696c20f09f8fa0');
INSERT INTO public.sendledger_contents VALUES (16, true, '\x67414141414142724c74357568615441484a446d426b686874526d414735576e395730684b3372575037537a674a426e7a3749706c6a5f766f434646364945303758372d75654d49564839636f7935523871474e563572366c4955377a4932573244346d4a496e5f54657345387276564c594c374874396f43754d6b6b636471516c6f52343132706b77435770594968767631695739544464736e5f7259516a75426f6859746367596c72324c31557a36376b7568515449765a534a454e4a70565576635144626875427261306474474d776d35502d595879756b486c51666a5a71574662786f307248306c34443262396d6a4f5a64476b78694c61647776494c3849526368466654316b50');
INSERT INTO public.sendledger_contents VALUES (17, false, '\x7b2273656e646572223a5b22646576656c6f706d656e74406578616d706c652e636f6d222c2273656e646c6564676572225d2c22746f223a5b5b226174746163686564406578616d706c652e636f6d222c22225d5d2c226363223a5b5b22636f7079406578616d706c652e636f6d222c22225d5d2c227375626a656374223a22496e766f696365222c2274657874223a31332c2268746d6c223a32302c226174746163686d656e7473223a5b5b3235362c22696e766f6963652e62696e222c226170706c69636174696f6e2f6f637465742d73747265616d222c6e756c6c5d5d7d0a536565207468652066696c652e3c703e536565207468652066696c652e3c2f703e000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f202122232425262728292a2b2c2d2e2f303132333435363738393a3b3c3d3e3f404142434445464748494a4b4c4d4e4f505152535455565758595a5b5c5d5e5f606162636465666768696a6b6c6d6e6f707172737475767778797a7b7c7d7e7f808182838485868788898a8b8c8d8e8f909192939495969798999a9b9c9d9e9fa0a1a2a3a4a5a6a7a8a9aaabacadaeafb0b1b2b3b4b5b6b7b8b9babbbcbdbebfc0c1c2c3c4c5c6c7c8c9cacbcccdcecfd0d1d2d3d4d5d6d7d8d9dadbdcdddedfe0e1e2e3e4e5e6e7e8e9eaebecedeeeff0f1f2f3f4f5f6f7f8f9fafbfcfdfeff');
INSERT INTO public.sendledger_contents VALUES (18, false, '\x7b2273656e646572223a5b22646576656c6f706d656e74406578616d706c652e636f6d222c2273656e646c6564676572225d2c22746f223a5b5b226f776e657231406578616d706c652e636f6d222c22225d5d2c227375626a656374223a225265706f727420666f7220323032362d30332d3032222c2274657874223a372c226174746163686d656e7473223a5b5b32312c2268616c662d6275696c742d323032362d30332d30322e637376222c22746578742f637376222c6e756c6c5d5d7d0a556e6974205531efbbbf6f776e65722c756e69740d0a312c55310d0a');
INSERT INTO public.sendledger_counters VALUES ('failed_attempts', 'scripted', 'rejected', 1);
INSERT INTO public.sendledger_counters VALUES ('failed_attempts', 'scripted', 'unknown', 2);
INSERT INTO public.sendledger_counters VALUES ('reset_decisions', '', 'queued', 1);
INSERT INTO public.sendledger_counters VALUES ('failed_attempts', 'scripted', 'temporary', 1);
INSERT INTO public.sendledger_early_events VALUES (1, 1772434802.3706276, 'scripted', 'not-recorded-yet', '{"raw": "Delivery", "status": "delivered", "detail": "", "reference": null, "provider_id": "not-recorded-yet", "recipient": null, "at": null, "event_id": "e1"}');
INSERT INTO public.sendledger_incidents VALUES ('bbe6d1318ea64348a88c610da0f44946', 'run_missed:daily', 'run_missed', 'daily', 'A run of daily did not happen', 1772434800.6413226, 1772434803.4843595);
INSERT INTO public.sendledger_ledger VALUES ('be6d1b93c8d6468eaa01cb582bc0e6a0', NULL);
INSERT INTO public.sendledger_limits VALUES ('request e3e7c7f986ffb24776ab8866871ec11c5e8093be0926ffa4bd459f21d3a1d007', 1, 1772438403.1291347);
INSERT INTO public.sendledger_marks VALUES ('bodies_pruned', 0);
INSERT INTO public.sendledger_marks VALUES ('detail_pruned', 0);
INSERT INTO public.sendledger_marks VALUES ('alerts_turned_on', 1772341199.9974954);
INSERT INTO public.sendledger_marks VALUES ('early events', 1772434803.4572685);
INSERT INTO public.sendledger_marks VALUES ('tallied', 1772434803.2522025);
INSERT INTO public.sendledger_messages VALUES (1, '5ab6beba2ade4cbd9e06d2381701dfd8', 'sendledger-alert:bbe6d1318ea64348a88c610da0f44946:opened:1', 'd1c99f5b39889f9e8abc4929ec60b9d4', 'ops@example.com', 1, '[sendledger] A run of daily did not happen', 1238, 1, 'alert', NULL, NULL, 'email', 'urgent', 'scripted', NULL, NULL, 1772434800.6413226, 1772694000.6413226, 'sent', NULL, NULL, NULL, NULL, NULL, 1772434800.6878865, 1772434800.6874495, 'scripted-5ab6beba2ade4cbd9e06d2381701dfd8', NULL, NULL, NULL, NULL, 1, 0, 1772434800.6741726, 'scripted', NULL, NULL, false, false, 1772434800.6741726, NULL);
INSERT INTO public.sendledger_messages VALUES (2, '8fc32d0249ac136d1c67ce6b4bfd6471', 'daily/2026-03-02/r1/1/5cac743e0d37fb94', '4e0b4297d21e0aae4e897ac486d6d378', 'owner1@example.com', 1, 'Report for 2026-03-02', 1751, 1, 'roll.csv, row 2', 1, NULL, 'email', 'bulk', 'scripted', NULL, NULL, 1772434800.7211695, 1772521200.636, 'sent', NULL, NULL, NULL, NULL, NULL, 1772434800.9789577, 1772434800.9757583, 'scripted-8fc32d0249ac136d1c67ce6b4bfd6471', NULL, NULL, NULL, NULL, 1, 0, 1772434800.9698966, 'scripted', NULL, NULL, false, false, 1772434800.9698966, NULL);
INSERT INTO public.sendledger_messages VALUES (3, 'a75eb5ecd5cf06e3362059ef6e7219d4', 'daily/2026-03-02/r1/2/f59908ec56e95586', 'dcf2e5703ca008e872fe84a4356ede3b', 'owner2@example.com', 1, 'Report for 2026-03-02', 1751, 1, 'roll.csv, row 3', 1, NULL, 'email', 'bulk', 'scripted', NULL, NULL, 1772434800.7211695, 1772521200.636, 'sent', NULL, NULL, NULL, NULL, NULL, 1772434800.9789577, 1772434800.975797, 'scripted-a75eb5ecd5cf06e3362059ef6e7219d4', NULL, NULL, NULL, NULL, 1, 0, 1772434800.9698966, 'scripted', NULL, NULL, false, false, 1772434800.9698966, NULL);
INSERT INTO public.sendledger_messages VALUES (4, '8acd77dfc9f6d492186dcaf1be365e04', 'sendledger-alert:run:daily/2026-03-02:1', 'befd448dbeb49a68a8c6e88120d10d9e', 'ops@example.com', 1, '[sendledger] daily/2026-03-02 finished: 2 of 2 sent', 1175, 1, 'alert', NULL, NULL, 'email', 'urgent', 'scripted', NULL, NULL, 1772434801.1150396, 1772694001.1150396, 'sent', NULL, NULL, NULL, NULL, NULL, 1772434801.1903915, 1772434801.18944, 'scripted-8acd77dfc9f6d492186dcaf1be365e04', NULL, NULL, NULL, NULL, 1, 0, 1772434801.1788225, 'scripted', NULL, NULL, false, false, 1772434801.1788225, NULL);
INSERT INTO public.sendledger_messages VALUES (5, '9fdfc75efe7b2f886f0a89ca5de22256', 'statement/2026-03-02/r1/1/5cac743e0d37fb94', '4e0b4297d21e0aae4e897ac486d6d378', 'owner1@example.com', 1, 'Report for 2026-03-02', 1751, 1, 'roll.csv, row 2', 2, NULL, 'email', 'bulk', 'scripted', NULL, NULL, 1772434801.5113885, 1772521201.47839, 'held', NULL, NULL, 1772434801.5113885, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0, 0, NULL, NULL, NULL, NULL, false, false, NULL, NULL);
INSERT INTO public.sendledger_messages VALUES (6, '60565ac59bd3bf08a57ffa64f96f4eb4', 'statement/2026-03-02/r1/2/f59908ec56e95586', 'dcf2e5703ca008e872fe84a4356ede3b', 'owner2@example.com', 1, 'Report for 2026-03-02', 1751, 1, 'roll.csv, row 3', 2, NULL, 'email', 'bulk', 'scripted', NULL, NULL, 1772434801.5113885, 1772521201.47839, 'held', NULL, NULL, 1772434801.5113885, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0, 0, NULL, NULL, NULL, NULL, false, false, NULL, NULL);
INSERT INTO public.sendledger_messages VALUES (8, '4e7e3700354d4b1194786eba122e13c7', 'outbox-taken', '2350d6e64fcd731b110e33acdcdeb2d4', 'outbox-taken@example.com', 1, 'From SQL', 1026, 1, 'outbox row 1', NULL, NULL, 'email', 'normal', 'scripted', NULL, NULL, 1772434801.9446115, 1772694001.5220325, 'sent', NULL, NULL, NULL, NULL, NULL, 1772434802.0132885, 1772434802.010528, 'scripted-4e7e3700354d4b1194786eba122e13c7', NULL, NULL, NULL, NULL, 1, 0, 1772434802.0075796, 'scripted', NULL, NULL, false, false, 1772434802.0075796, NULL);
INSERT INTO public.sendledger_messages VALUES (7, '5bf55862ee84a4bd2f55567e9c97ae5b', 'delivered', '0616161fe497fc65c883bd0ab84b6603', 'delivered@example.com', 1, 'Sample: delivered', 1058, 1, NULL, NULL, NULL, 'email', 'normal', 'scripted', NULL, NULL, 1772434801.5247664, 1772694001.5247664, 'sent', NULL, NULL, NULL, NULL, NULL, 1772434801.5920486, 1772434801.5853682, 'scripted-5bf55862ee84a4bd2f55567e9c97ae5b', 'delivered', 'Delivery', 1772434802.3597395, NULL, 1, 0, 1772434801.5503016, 'scripted', NULL, NULL, false, false, 1772434801.5503016, NULL);
INSERT INTO public.sendledger_messages VALUES (9, 'd81001691955cccb90cedc5a5b6543ae', 'dead', '2bd0a2825f13a59ad9fcc4eeb9a3f204', 'dead@example.com', 1, 'Sample: dead', 1045, 1, NULL, NULL, NULL, 'email', 'normal', 'scripted', NULL, NULL, 1772434802.3820186, 1772694002.3820186, 'dead', 'refused', 'The content was refused.', NULL, NULL, NULL, 1772434802.4113445, NULL, NULL, NULL, NULL, NULL, NULL, 1, 10, 1772434802.3888445, 'scripted', NULL, NULL, false, false, 1772434802.3888445, NULL);
INSERT INTO public.sendledger_messages VALUES (10, 'd8da312d0e43e58624742c99f84c813e', 'unknown', 'de427b78d9247347a9d8959cb6a333a4', 'unknown@example.com', 1, 'Sample: unknown', 1053, 1, NULL, NULL, NULL, 'email', 'normal', 'scripted', NULL, NULL, 1772434802.6060836, 1772694002.6060836, 'unknown', 'reply_lost', 'The reply was lost.', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 1, 1, 1772434802.6472816, 'scripted', NULL, NULL, true, false, 1772434802.6472816, 1772435452.6947587);
INSERT INTO public.sendledger_messages VALUES (11, 'a82b4ccaf8fec7c4d9fab905ab057d2d', 'resolved', 'b0fa6a6c0a5978dca63ef7f9eee41d1c', 'resolved@example.com', 1, 'Sample: resolved', 1056, 1, NULL, NULL, NULL, 'email', 'normal', 'scripted', NULL, NULL, 1772434802.8471606, 1772694002.8471606, 'sent', 'resolved', 'The reply was lost.', NULL, NULL, NULL, 1772434802.9702716, NULL, NULL, NULL, NULL, NULL, NULL, 1, 1, 1772434802.8595216, 'scripted', NULL, NULL, false, false, 1772434802.8595216, 1772435452.8789876);
INSERT INTO public.sendledger_messages VALUES (12, 'c4537b72eabb81a190cc058e8a51461c', 'suppressed', '0198afb341a4b6f2206e0320499246e0', 'suppressed@example.com', 1, 'Sample: suppressed', 1061, 1, NULL, NULL, NULL, 'email', 'normal', 'scripted', NULL, NULL, 1772434802.9794166, 1772694002.9794166, 'suppressed', 'suppressed', NULL, NULL, NULL, NULL, 1772434803.0070586, NULL, NULL, NULL, NULL, NULL, NULL, 0, 0, NULL, NULL, NULL, NULL, false, false, NULL, NULL);
INSERT INTO public.sendledger_messages VALUES (13, 'ee6d88f16bba25eda324a2bb8a22a3e7', 'cancelled', 'c08aa7a4fbcfe6db1abfc7c0df2d055c', 'cancelled@example.com', 1, 'Sample: cancelled', 1058, 1, NULL, NULL, NULL, 'email', 'normal', 'scripted', NULL, NULL, 1772434803.1137266, 1772694003.1137266, 'cancelled', 'cancelled', NULL, NULL, 1772434803.1154475, NULL, 1772434803.1154475, NULL, NULL, NULL, NULL, NULL, NULL, 0, 0, NULL, NULL, NULL, NULL, false, false, NULL, NULL);
INSERT INTO public.sendledger_messages VALUES (14, '781c9e7fe7dcb047b3ab810dc2d6934b', 'reset/e765c97f240e41c084bfde16e8cfcccb', '26f584a9821ad5d87d97fbdaa4d0673599fdd0a3f65f22e48e06dbe65deec8ac', 'user@example.com', 1, '', 2829, 1, NULL, NULL, '58e81247095872f6', 'email', 'urgent', 'scripted', 'resend', NULL, 1772434803.1784027, 1772436603.178403, 'sent', NULL, NULL, NULL, NULL, NULL, 1772434803.2522025, 1772434803.2509704, 'scripted-781c9e7fe7dcb047b3ab810dc2d6934b', NULL, NULL, NULL, NULL, 1, 0, 1772434803.2419515, 'scripted', NULL, NULL, false, false, 1772434803.2419515, NULL);
INSERT INTO public.sendledger_messages VALUES (15, '296513c2f7b380e62789def790f1eb7f', 'retrying', '23aa0224d9a111afa8743e58d6cf0dc0', 'retrying@example.com', 1, 'Sample: retrying', 1056, 1, NULL, NULL, NULL, 'email', 'normal', 'scripted', NULL, NULL, 1772434803.3604856, 1772694003.3604856, 'retrying', 'deferred', 'Busy.', 1772434863.4165325, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 1, 1, 1772434803.3853555, 'scripted', NULL, NULL, false, false, 1772434803.3853555, NULL);
INSERT INTO public.sendledger_messages VALUES (16, 'f0c49b683df917c76a19949461a587d2', 'sealed', 'ff1d3c581522d979d104e9075b8dd546780e5cdb794f56f437374cc8e2e37d5e', 'sealed@example.com', 1, '', 1027, 1, NULL, NULL, '58e81247095872f6', 'email', 'normal', 'scripted', NULL, NULL, 1772434803.5123746, 1772694003.5123746, 'queued', NULL, NULL, 1772434803.5123746, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0, 0, NULL, NULL, NULL, NULL, false, false, NULL, NULL);
INSERT INTO public.sendledger_messages VALUES (17, '7e2498907bf47151d54cf2885cc4f891', 'attached', '1708df61fdc327a7646b7371a935c850', 'attached@example.com, copy@example.com', 2, 'Invoice', 2089, 1, NULL, NULL, NULL, 'email', 'normal', 'scripted', NULL, NULL, 1772434803.5149636, 1772694003.5149636, 'queued', NULL, NULL, 1772434803.5149636, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0, 0, NULL, NULL, NULL, NULL, false, false, NULL, NULL);
INSERT INTO public.sendledger_messages VALUES (18, 'ebdb79eecbe05a4ecc4a6fa1ccdad37b', 'half-built/2026-03-02/r1/1/5cac743e0d37fb94', '4e0b4297d21e0aae4e897ac486d6d378', 'owner1@example.com', 1, 'Report for 2026-03-02', 1751, 1, 'roll.csv, row 2', 3, NULL, 'email', 'bulk', 'scripted', NULL, NULL, 1772434803.5339096, 1772521203.51986, 'held', NULL, NULL, 1772434803.5339096, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0, 0, NULL, NULL, NULL, NULL, false, false, NULL, NULL);
INSERT INTO public.sendledger_migrations VALUES ('0009');
INSERT INTO public.sendledger_notices VALUES ('a4ae1335b97ebf0be1a46ee9b328f927', NULL, 1772434800.6413226, '{"id": "a4ae1335b97ebf0be1a46ee9b328f927", "type": "incident.opened", "at": "2026-03-02T07:00:00.641+00:00", "title": "A run of daily did not happen", "text": "Its schedule fell due, and no run was started. See `sendledger status`.", "incident": {"id": "bbe6d1318ea64348a88c610da0f44946", "condition": "run_missed", "subject": "daily", "opened_at": "2026-03-02T07:00:00.641+00:00"}}', NULL, 0);
INSERT INTO public.sendledger_notices VALUES ('2458c89ebd2743a2b9da8a01a7da91f7', 1, 1772434801.1150396, '{"id": "2458c89ebd2743a2b9da8a01a7da91f7", "type": "run.finished", "at": "2026-03-02T07:00:01.115+00:00", "title": "daily/2026-03-02 finished: 2 of 2 sent", "text": "sent: 2", "run": {"name": "daily/2026-03-02", "report": "daily", "period": "2026-03-02", "counts": {"held": 0, "queued": 0, "sending": 0, "retrying": 0, "unknown": 0, "sent": 2, "dead": 0, "suppressed": 0, "cancelled": 0}}}', NULL, 0);
INSERT INTO public.sendledger_observations VALUES (1, 7, 1772434802.3597395, 'webhook', 'delivered', 'Delivery', NULL, 'e1', NULL, 'scripted-5bf55862ee84a4bd2f55567e9c97ae5b');
INSERT INTO public.sendledger_outbox VALUES (1, 'outbox-taken', NULL, NULL, NULL, NULL, NULL, NULL, NULL, 1772434801.5220325, NULL, 1772434801.9446115, '4e7e3700354d4b1194786eba122e13c7');
INSERT INTO public.sendledger_outbox VALUES (2, 'outbox-waiting', 'outbox-waiting@example.com', NULL, NULL, 'From SQL', 'Sample body', NULL, NULL, 1772434803.5178635, NULL, NULL, NULL);
INSERT INTO public.sendledger_plans VALUES (3, '\x789c7d52c1ae9b3010fc15e43349c1100839f5d02fe8534e51848cbd4edc1a1bd9a6ef4551febdbb21a83de5c47a3db33b33f8ce9c18811dd85558bd19666313cb9912897abce0cda6a83605c71eb8140c4476389d588967ffe92094dfe14b8c9385adf4233683b7762be39f3c0bfe33439a9bad3de727c657067fcba85e8c73cea29f8324152b02c1d2db7974a4611946b246612c7e67671243dae81ddc10705e5cc4a5bc043f4f58df513a1ae0f91b0fc7929d49002764f54efb9113f2815a7f9b6902b5ec4a809025c0b58cdf024c3e50b46bab5ffc3d350d5eddb6e92b21e38836b2fb3dd326c4b42553d9e381b4380fbf40a617eae7735aa67d202cf924140ab15e0a4b9bc1f5c70f4a6c0e019cbcd1e88f1f34089cc2e00e1433a60f93bdf5c9ff3bd396d589f3e96adc05effb97fe43f1ecaeb12e1e7a652e104957c31574a26d615f9545a3bb52c85ddd8ab256455d0f5d37884a0f0528dd54208742b7fb9297fb42777b39d43bd531fa7fca6803aa1738b06cbb3dafaab668b6bb9a376dd5e44cc4deeb55ef649c23b577265212f24a153d95ff1ec8f2301e54608851063360405ad80814eb388a705bc62106131d9f8b1f7f0162de011d');
INSERT INTO public.sendledger_providers VALUES ('scripted', 1772434803.4423916, NULL, NULL, NULL, NULL, 0, 0, 0, 11, 0, 0, 0, 0, 0, 0);
INSERT INTO public.sendledger_providers VALUES ('scripted-sms', 1772434803.4423916, NULL, NULL, NULL, NULL, 0, 0, 0, NULL, 0, 0, 0, 0, 0, 0);
INSERT INTO public.sendledger_recipients VALUES (1, 'ops@example.com', NULL);
INSERT INTO public.sendledger_recipients VALUES (2, 'owner1@example.com', NULL);
INSERT INTO public.sendledger_recipients VALUES (3, 'owner2@example.com', NULL);
INSERT INTO public.sendledger_recipients VALUES (4, 'ops@example.com', NULL);
INSERT INTO public.sendledger_recipients VALUES (5, 'owner1@example.com', NULL);
INSERT INTO public.sendledger_recipients VALUES (6, 'owner2@example.com', NULL);
INSERT INTO public.sendledger_recipients VALUES (7, 'delivered@example.com', NULL);
INSERT INTO public.sendledger_recipients VALUES (8, 'outbox-taken@example.com', NULL);
INSERT INTO public.sendledger_recipients VALUES (9, 'dead@example.com', NULL);
INSERT INTO public.sendledger_recipients VALUES (10, 'unknown@example.com', NULL);
INSERT INTO public.sendledger_recipients VALUES (11, 'resolved@example.com', NULL);
INSERT INTO public.sendledger_recipients VALUES (12, 'suppressed@example.com', NULL);
INSERT INTO public.sendledger_recipients VALUES (13, 'cancelled@example.com', NULL);
INSERT INTO public.sendledger_recipients VALUES (14, 'user@example.com', NULL);
INSERT INTO public.sendledger_recipients VALUES (15, 'retrying@example.com', NULL);
INSERT INTO public.sendledger_recipients VALUES (16, 'sealed@example.com', NULL);
INSERT INTO public.sendledger_recipients VALUES (17, 'attached@example.com', NULL);
INSERT INTO public.sendledger_recipients VALUES (17, 'copy@example.com', NULL);
INSERT INTO public.sendledger_recipients VALUES (18, 'owner1@example.com', NULL);
INSERT INTO public.sendledger_reset_accounts VALUES ('7', NULL);
INSERT INTO public.sendledger_reset_requests VALUES ('e765c97f240e41c084bfde16e8cfcccb', 1772434803.1291347, 'link', 'da760153a25a0619448e5fc00ac9bba4cf90cb3110b0d39382e7537b86b73b36', NULL, NULL, NULL, 0, 'queued', 1772434803.1784027, NULL, '7', 1, '781c9e7fe7dcb047b3ab810dc2d6934b');
INSERT INTO public.sendledger_reset_requests VALUES ('88dc22be306046929e0c44fc8407e3ee', 1772434803.5169356, 'link', '082b7d05fa13dad046e186e08ca8798326a60a6f3b2ab582224dd4e6d1e6087e', '58e81247095872f6', '\x67414141414142724c7435756458765078647a447747756f586d55436462687039414c6359534a715770446b6a6c305067335744746c6f44774a4348596243654c6f777a322d68356f497279327845576164676c57327551794d7754724c6c3955696e6d5544564b4d696c6a414a58417a7156693336343d', 1772434803.5169356, 0, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO public.sendledger_reset_tokens VALUES ('3db6b91bda3bc7451a53936d88c3035567737a0211accd6b6ed424d99ca3b772', false, 'e765c97f240e41c084bfde16e8cfcccb', '7', 'da760153a25a0619448e5fc00ac9bba4cf90cb3110b0d39382e7537b86b73b36', '\x67414141414142724c74357456364e3835453970354244424154666978427546477049596a76554953315a6c36746c52367447734549527651636f474f625759684637326f317a3276316b63336778426f496e57476d35546e6536757a426762345a6b466a6d6e5f5946537a355233784d6754376842493d', '781c9e7fe7dcb047b3ab810dc2d6934b', 1772436603.1784027, NULL, NULL);
INSERT INTO public.sendledger_runs VALUES (1, 'daily', '2026-03-02', 1, 1772434800.6359997, 1772431200, 1772521200.6359997, 1772521200.6359997, 'a6999e4843634e27b6cf1a0a5ae05e4e', 'a38f64afce500ca3a23c0bc5c800d6ed981ba6ccfc34d7e87e0efccb09038cbf', 2, 2, 1772434830.7211695, NULL, NULL, 1772434800.7211695, NULL, NULL, NULL, NULL, '62de9a77e83106f91ac547a14d044b99ba3fb0edf63ecb0f7812180f98cb45d9', '{"source": "roll.csv", "used": 2, "skipped": {}, "rejected": 0, "skipped_rows": [], "rejected_rows": [], "noted": 0, "notes": []}', NULL);
INSERT INTO public.sendledger_runs VALUES (2, 'statement', '2026-03-02', 1, 1772434801.4783895, 1772434801.4783895, 1772521201.4783895, 1772521201.4783895, 'bb498377185f48a79641f199b0c393fa', 'a38f64afce500ca3a23c0bc5c800d6ed981ba6ccfc34d7e87e0efccb09038cbf', 2, 2, 1772434831.5113885, NULL, 'Every run of this report needs approval.', 1772434801.5113885, NULL, NULL, NULL, NULL, '62de9a77e83106f91ac547a14d044b99ba3fb0edf63ecb0f7812180f98cb45d9', '{"source": "roll.csv", "used": 2, "skipped": {}, "rejected": 0, "skipped_rows": [], "rejected_rows": [], "noted": 0, "notes": []}', NULL);
INSERT INTO public.sendledger_runs VALUES (3, 'half-built', '2026-03-02', 1, 1772434803.5198596, 1772434803.5198596, 1772521203.5198596, 1772521203.5198596, '3500be63c102452994d1445f990c1fac', 'a38f64afce500ca3a23c0bc5c800d6ed981ba6ccfc34d7e87e0efccb09038cbf', 2, 1, 1772434833.5339096, NULL, 'Every run of this report needs approval.', NULL, NULL, NULL, NULL, NULL, '62de9a77e83106f91ac547a14d044b99ba3fb0edf63ecb0f7812180f98cb45d9', '{"source": "roll.csv", "used": 2, "skipped": {}, "rejected": 0, "skipped_rows": [], "rejected_rows": [], "noted": 0, "notes": []}', NULL);
INSERT INTO public.sendledger_schedules VALUES ('statement', NULL, 'UTC', 0, NULL);
INSERT INTO public.sendledger_schedules VALUES ('half-built', NULL, 'UTC', 0, NULL);
INSERT INTO public.sendledger_schedules VALUES ('daily', '0 6 * * *', 'UTC', 1772517600, NULL);
INSERT INTO public.sendledger_suppressions VALUES ('suppressed@example.com', 'all', 'operator', 'sample-operator: Asked by phone.', 1772434802.9765496, NULL);
INSERT INTO public.sendledger_tallies VALUES (1772434800, 1, 'bulk', 'scripted', 1, 2);
INSERT INTO public.sendledger_tallies VALUES (1772434800, 0, 'normal', 'scripted', 1, 3);
INSERT INTO public.sendledger_tallies VALUES (1772434800, 0, 'urgent', 'scripted', 1, 3);
INSERT INTO public.sendledger_ticks VALUES ('daily', 1772344800, '2026-03-01', 'down');
INSERT INTO public.sendledger_ticks VALUES ('daily', 1772431200, '2026-03-02', 'down');
SELECT pg_catalog.setval('public.sendledger_actions_id_seq', 3, true);
SELECT pg_catalog.setval('public.sendledger_early_events_id_seq', 1, true);
SELECT pg_catalog.setval('public.sendledger_messages_seq_seq', 18, true);
SELECT pg_catalog.setval('public.sendledger_observations_id_seq', 1, true);
SELECT pg_catalog.setval('public.sendledger_outbox_id_seq', 2, true);
SELECT pg_catalog.setval('public.sendledger_runs_id_seq', 3, true);
ALTER TABLE ONLY public.sendledger_actions
    ADD CONSTRAINT sendledger_actions_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.sendledger_attempts
    ADD CONSTRAINT sendledger_attempts_pkey PRIMARY KEY (seq, number);
ALTER TABLE ONLY public.sendledger_contents
    ADD CONSTRAINT sendledger_contents_pkey PRIMARY KEY (seq);
ALTER TABLE ONLY public.sendledger_counters
    ADD CONSTRAINT sendledger_counters_pkey PRIMARY KEY (name, subject, kind);
ALTER TABLE ONLY public.sendledger_early_events
    ADD CONSTRAINT sendledger_early_events_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.sendledger_incidents
    ADD CONSTRAINT sendledger_incidents_open_key_key UNIQUE (open_key);
ALTER TABLE ONLY public.sendledger_incidents
    ADD CONSTRAINT sendledger_incidents_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.sendledger_ledger
    ADD CONSTRAINT sendledger_ledger_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.sendledger_limits
    ADD CONSTRAINT sendledger_limits_pkey PRIMARY KEY (name);
ALTER TABLE ONLY public.sendledger_marks
    ADD CONSTRAINT sendledger_marks_pkey PRIMARY KEY (name);
ALTER TABLE ONLY public.sendledger_messages
    ADD CONSTRAINT sendledger_messages_id_key UNIQUE (id);
ALTER TABLE ONLY public.sendledger_messages
    ADD CONSTRAINT sendledger_messages_pkey PRIMARY KEY (seq);
ALTER TABLE ONLY public.sendledger_migrations
    ADD CONSTRAINT sendledger_migrations_pkc PRIMARY KEY (version_num);
ALTER TABLE ONLY public.sendledger_notices
    ADD CONSTRAINT sendledger_notices_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.sendledger_notices
    ADD CONSTRAINT sendledger_notices_run_id_key UNIQUE (run_id);
ALTER TABLE ONLY public.sendledger_observations
    ADD CONSTRAINT sendledger_observations_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.sendledger_observations
    ADD CONSTRAINT sendledger_observations_seq_key UNIQUE (seq, event_id);
ALTER TABLE ONLY public.sendledger_outbox
    ADD CONSTRAINT sendledger_outbox_key_key UNIQUE (key);
ALTER TABLE ONLY public.sendledger_outbox
    ADD CONSTRAINT sendledger_outbox_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.sendledger_plans
    ADD CONSTRAINT sendledger_plans_pkey PRIMARY KEY (run_id);
ALTER TABLE ONLY public.sendledger_providers
    ADD CONSTRAINT sendledger_providers_pkey PRIMARY KEY (name);
ALTER TABLE ONLY public.sendledger_publications
    ADD CONSTRAINT sendledger_publications_pkey PRIMARY KEY (seq);
ALTER TABLE ONLY public.sendledger_recipients
    ADD CONSTRAINT sendledger_recipients_pkey PRIMARY KEY (seq, address);
ALTER TABLE ONLY public.sendledger_reset_accounts
    ADD CONSTRAINT sendledger_reset_accounts_pkey PRIMARY KEY (user_id);
ALTER TABLE ONLY public.sendledger_reset_requests
    ADD CONSTRAINT sendledger_reset_requests_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.sendledger_reset_tokens
    ADD CONSTRAINT sendledger_reset_tokens_pkey PRIMARY KEY (digest);
ALTER TABLE ONLY public.sendledger_runs
    ADD CONSTRAINT sendledger_runs_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.sendledger_runs
    ADD CONSTRAINT sendledger_runs_report_key UNIQUE (report, period, revision);
ALTER TABLE ONLY public.sendledger_schedules
    ADD CONSTRAINT sendledger_schedules_pkey PRIMARY KEY (report);
ALTER TABLE ONLY public.sendledger_summaries
    ADD CONSTRAINT sendledger_summaries_pkey PRIMARY KEY (run_id, digest);
ALTER TABLE ONLY public.sendledger_summary_usage
    ADD CONSTRAINT sendledger_summary_usage_pkey PRIMARY KEY (run_id);
ALTER TABLE ONLY public.sendledger_suppressions
    ADD CONSTRAINT sendledger_suppressions_pkey PRIMARY KEY (address, scope);
ALTER TABLE ONLY public.sendledger_tallies
    ADD CONSTRAINT sendledger_tallies_pkey PRIMARY KEY (hour, run_id, lane, provider, attempts);
ALTER TABLE ONLY public.sendledger_ticks
    ADD CONSTRAINT sendledger_ticks_pkey PRIMARY KEY (report, at);
ALTER TABLE ONLY public.sendledger_usage
    ADD CONSTRAINT sendledger_usage_pkey PRIMARY KEY (provider, counts_until);
CREATE INDEX sendledger_actions_seq ON public.sendledger_actions USING btree (seq) WHERE (seq IS NOT NULL);
CREATE INDEX sendledger_attempts_provider_id ON public.sendledger_attempts USING btree (((seq / 8192)), provider_id) WHERE (provider_id IS NOT NULL);
CREATE INDEX sendledger_contents_sealed ON public.sendledger_contents USING btree (seq) WHERE sealed;
CREATE INDEX sendledger_early_events_at ON public.sendledger_early_events USING btree (at);
CREATE INDEX sendledger_limits_until ON public.sendledger_limits USING btree (until);
CREATE INDEX sendledger_messages_due ON public.sendledger_messages USING btree (provider, lane, due_at) WHERE (state = ANY (ARRAY['queued'::text, 'retrying'::text]));
CREATE INDEX sendledger_messages_expiry ON public.sendledger_messages USING btree (expires_at) WHERE (state = ANY (ARRAY['held'::text, 'queued'::text, 'retrying'::text]));
CREATE INDEX sendledger_messages_finished ON public.sendledger_messages USING btree (finished_at) WHERE (finished_at IS NOT NULL);
CREATE INDEX sendledger_messages_poll ON public.sendledger_messages USING btree (provider, poll_at) WHERE (poll_at IS NOT NULL);
CREATE INDEX sendledger_messages_run ON public.sendledger_messages USING btree (run_id) WHERE (run_id IS NOT NULL);
CREATE INDEX sendledger_messages_unsent ON public.sendledger_messages USING btree (state, run_id) WHERE (state <> 'sent'::text);
CREATE INDEX sendledger_notices_due ON public.sendledger_notices USING btree (due_at) WHERE (due_at IS NOT NULL);
CREATE INDEX sendledger_observations_provider_id ON public.sendledger_observations USING btree (provider_id) WHERE (provider_id IS NOT NULL);
CREATE INDEX sendledger_outbox_untaken ON public.sendledger_outbox USING btree (id) WHERE (taken_at IS NULL);
CREATE INDEX sendledger_recipients_address ON public.sendledger_recipients USING btree (address);
CREATE INDEX sendledger_recipients_refused ON public.sendledger_recipients USING btree (seq) WHERE (refusal IS NOT NULL);
CREATE INDEX sendledger_reset_requests_address ON public.sendledger_reset_requests USING btree (address_digest);
CREATE INDEX sendledger_reset_requests_due ON public.sendledger_reset_requests USING btree (due_at) WHERE (due_at IS NOT NULL);
CREATE INDEX sendledger_reset_requests_message ON public.sendledger_reset_requests USING btree (message_id) WHERE (message_id IS NOT NULL);
CREATE INDEX sendledger_reset_requests_user ON public.sendledger_reset_requests USING btree (user_id, decided_at) WHERE (user_id IS NOT NULL);
CREATE INDEX sendledger_reset_tokens_open ON public.sendledger_reset_tokens USING btree (user_id) WHERE (sealed_address IS NOT NULL);
CREATE INDEX sendledger_reset_tokens_request ON public.sendledger_reset_tokens USING btree (request_id);
CREATE INDEX sendledger_runs_open ON public.sendledger_runs USING btree (open_until);
CREATE INDEX sendledger_summaries_digest ON public.sendledger_summaries USING btree (digest);
CREATE INDEX sendledger_tallies_run ON public.sendledger_tallies USING btree (run_id);
CREATE TRIGGER sendledger_outbox_insert BEFORE INSERT ON public.sendledger_outbox FOR EACH ROW EXECUTE FUNCTION public.sendledger_outbox_insert();
ALTER TABLE ONLY public.sendledger_plans
    ADD CONSTRAINT sendledger_plans_run_id_fkey FOREIGN KEY (run_id) REFERENCES public.sendledger_runs(id);
