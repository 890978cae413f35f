SELECT pg_catalog.set_config('search_path', '', false);
CREATE TABLE public.alembic_version (
    version_num character varying(32) NOT NULL
);
CREATE TABLE public.api_keys (
    name text NOT NULL,
    sha256 text NOT NULL,
    role text NOT NULL,
    prefixes json,
    created_at timestamp with time zone NOT NULL,
    revoked_at timestamp with time zone
);
CREATE TABLE public.batches (
    number bigint NOT NULL,
    id text NOT NULL,
    source text,
    selection json NOT NULL,
    destination text NOT NULL,
    destination_root text NOT NULL,
    destination_template text NOT NULL,
    naming json NOT NULL,
    pipeline_digest text NOT NULL,
    pipeline_name text,
    options json NOT NULL,
    dry_run boolean NOT NULL,
    submitted_by text NOT NULL,
    submitter_prefixes json,
    stage text NOT NULL,
    pages integer NOT NULL,
    listed_to text,
    not_before timestamp with time zone NOT NULL,
    error json,
    total integer NOT NULL,
    jobs integer NOT NULL,
    succeeded integer NOT NULL,
    failed integer NOT NULL,
    cancelled integer NOT NULL,
    cached integer NOT NULL,
    "none" integer NOT NULL,
    structure integer NOT NULL,
    regional integer NOT NULL,
    "numeric" integer NOT NULL,
    created_at timestamp with time zone NOT NULL,
    finished_at timestamp with time zone,
    CONSTRAINT batches_stage_check CHECK ((stage = ANY (ARRAY['listing'::text, 'queuing'::text, 'done'::text, 'stopped'::text])))
);
CREATE SEQUENCE public.batches_number_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.batches_number_seq OWNED BY public.batches.number;
CREATE TABLE public.callbacks (
    number bigint NOT NULL,
    id text NOT NULL,
    subject_id text NOT NULL,
    url text NOT NULL,
    body text NOT NULL,
    state text NOT NULL,
    attempts integer NOT NULL,
    due_at timestamp with time zone NOT NULL,
    last_error text,
    created_at timestamp with time zone NOT NULL
);
CREATE SEQUENCE public.callbacks_number_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.callbacks_number_seq OWNED BY public.callbacks.number;
CREATE TABLE public.deliveries (
    number bigint NOT NULL,
    id text NOT NULL,
    trigger_name text NOT NULL,
    key text,
    outcome text NOT NULL,
    reason text,
    source text,
    job_id text,
    batch_id text,
    repeats integer NOT NULL,
    body text NOT NULL,
    received_at timestamp with time zone NOT NULL
);
CREATE SEQUENCE public.deliveries_number_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.deliveries_number_seq OWNED BY public.deliveries.number;
CREATE TABLE public.idempotency_keys (
    caller text NOT NULL,
    key text NOT NULL,
    request_sha256 text NOT NULL,
    made_id text NOT NULL,
    created_at timestamp with time zone NOT NULL
);
CREATE TABLE public.job_folders (
    folder text NOT NULL,
    job_number bigint NOT NULL
);
CREATE TABLE public.job_labels (
    label text NOT NULL,
    job_number bigint NOT NULL
);
CREATE TABLE public.job_totals (
    metric text NOT NULL,
    label text NOT NULL,
    bucket text NOT NULL,
    count bigint NOT NULL,
    seconds double precision NOT NULL
);
CREATE TABLE public.jobs (
    number bigint NOT NULL,
    id text NOT NULL,
    source text NOT NULL,
    source_version_id text,
    destination text NOT NULL,
    pipeline_digest text NOT NULL,
    pipeline_name text,
    options json NOT NULL,
    batch_id text,
    replay_of text,
    submitted_by text NOT NULL,
    submitter_prefixes json,
    state text NOT NULL,
    queue text NOT NULL,
    not_before timestamp with time zone,
    crashes integer NOT NULL,
    outages integer NOT NULL,
    attempt integer NOT NULL,
    worker text,
    lease_expires_at timestamp with time zone,
    progress json,
    timeline json,
    intent json,
    error json,
    created_at timestamp with time zone NOT NULL,
    started_at timestamp with time zone,
    finished_at timestamp with time zone,
    CONSTRAINT jobs_finished_check CHECK (((state = ANY (ARRAY['queued'::text, 'running'::text])) = (finished_at IS NULL))),
    CONSTRAINT jobs_lease_check CHECK (((state = 'running'::text) = (lease_expires_at IS NOT NULL))),
    CONSTRAINT jobs_state_check CHECK ((state = ANY (ARRAY['queued'::text, 'running'::text, 'succeeded'::text, 'failed'::text, 'cancelled'::text])))
);
CREATE SEQUENCE public.jobs_number_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.jobs_number_seq OWNED BY public.jobs.number;
CREATE TABLE public.pipeline_documents (
    digest text NOT NULL,
    document json NOT NULL
);
CREATE TABLE public.planned_models (
    number bigint NOT NULL,
    batch_id text NOT NULL,
    source text NOT NULL,
    destination text NOT NULL,
    size bigint NOT NULL
);
CREATE SEQUENCE public.planned_models_number_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.planned_models_number_seq OWNED BY public.planned_models.number;
CREATE TABLE public.provenance (
    job_id text NOT NULL,
    source_uri text NOT NULL,
    source_digest text NOT NULL,
    source_files json NOT NULL,
    samples json NOT NULL,
    result_uri text NOT NULL,
    result_digest text NOT NULL,
    result_files json NOT NULL,
    copied_files json NOT NULL,
    pipeline_digest text NOT NULL,
    report json NOT NULL,
    tools json NOT NULL,
    cached boolean NOT NULL,
    cached_from text,
    cache_key text,
    same_bytes boolean,
    statement json NOT NULL,
    worker text NOT NULL,
    submitted_by text NOT NULL,
    started_at timestamp with time zone NOT NULL,
    finished_at timestamp with time zone NOT NULL
);
CREATE TABLE public.saved_pipelines (
    number bigint NOT NULL,
    name text NOT NULL,
    version integer NOT NULL,
    digest text NOT NULL,
    saved_by text NOT NULL,
    saved_at timestamp with time zone NOT NULL
);
CREATE SEQUENCE public.saved_pipelines_number_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.saved_pipelines_number_seq OWNED BY public.saved_pipelines.number;
CREATE TABLE public.triggers (
    number bigint NOT NULL,
    name text NOT NULL,
    secret text NOT NULL,
    request json NOT NULL,
    submitted_by text NOT NULL,
    submitter_prefixes json,
    updated_at timestamp with time zone NOT NULL
);
CREATE SEQUENCE public.triggers_number_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.triggers_number_seq OWNED BY public.triggers.number;
CREATE TABLE public.unfinished_writes (
    id text NOT NULL,
    uri text NOT NULL,
    writer text NOT NULL,
    started_at timestamp with time zone NOT NULL
);
ALTER TABLE ONLY public.batches ALTER COLUMN number SET DEFAULT nextval('public.batches_number_seq'::regclass);
ALTER TABLE ONLY public.callbacks ALTER COLUMN number SET DEFAULT nextval('public.callbacks_number_seq'::regclass);
ALTER TABLE ONLY public.deliveries ALTER COLUMN number SET DEFAULT nextval('public.deliveries_number_seq'::regclass);
ALTER TABLE ONLY public.jobs ALTER COLUMN number SET DEFAULT nextval('public.jobs_number_seq'::regclass);
ALTER TABLE ONLY public.planned_models ALTER COLUMN number SET DEFAULT nextval('public.planned_models_number_seq'::regclass);
ALTER TABLE ONLY public.saved_pipelines ALTER COLUMN number SET DEFAULT nextval('public.saved_pipelines_number_seq'::regclass);
ALTER TABLE ONLY public.triggers ALTER COLUMN number SET DEFAULT nextval('public.triggers_number_seq'::regclass);
INSERT INTO public.alembic_version VALUES ('0001');
INSERT INTO public.api_keys VALUES ('ci', '19942e0120ce2fbe06dd036acf6287c3fa1efc201c1dc910ecb57b7fcd519243', 'submit', NULL, '2026-12-27 10:06:14.893694+00', NULL);
INSERT INTO public.api_keys VALUES ('confined', '472f197a677a4ab40aba888eeb87254a2ffde40e04b8d69989801d72a816c451', 'read', '["@ROOT@/zoo/x"]', '2026-12-27 10:06:26.011328+00', NULL);
INSERT INTO public.api_keys VALUES ('revoked', '42ea5b290580908ea435c2ab759e166e72efbee49464cefac3faccc31250463c', 'submit', NULL, '2026-12-27 10:06:21.404035+00', '2026-12-27 10:06:30.561059+00');
INSERT INTO public.batches VALUES (1, '8b4e73d794a693bca97ae07f', '@ROOT@/zoo/many/', '{"include":[],"exclude":[]}', '@ROOT@/store/results/admin/8b4e73d794a693bca97ae07f/', '@ROOT@/store/results/admin/8b4e73d794a693bca97ae07f', '{path}', '{"model":null,"version":null}', 'sha256:cbda6bfadca11fe46ffb34cc762f8508a17123df8e8d2b6c664b3d280227bc3a', NULL, '{"overwrite":false,"cache":true,"labels":{},"timeout_seconds":null,"copy":[],"callback_url":null,"wait_for_weights_seconds":0.0}', false, 'admin', NULL, 'done', 3, NULL, '2026-12-27 10:06:39.998399+00', NULL, 2, 2, 1, 1, 0, 1, 0, 0, 0, 1, '2026-12-27 10:06:39.768196+00', '2026-12-27 10:06:40.267866+00');
INSERT INTO public.callbacks VALUES (1, 'msg_3d6b3e8175508f3c356f0cf6', '1dd5300065995a0f9ca98a78', 'http://127.0.0.1:34049/', '{"type":"job.succeeded","timestamp":"2026-12-27T10:06:36.611886Z","data":{"id":"1dd5300065995a0f9ca98a78","state":"succeeded","source":"@ROOT@/zoo/dense/model.onnx","labels":{"team":"search"},"error":null,"result":{"uri":"@ROOT@/out/dense/model.onnx","digest":"sha256:2b923ee6d1dcb6de8ce6fce1611528bcbb17417778ded20a2003da8930f25d6f","cached":false,"verification":"numeric"}}}', 'delivered', 1, '2026-12-27 10:07:06.677271+00', NULL, '2026-12-27 10:06:36.613966+00');
INSERT INTO public.deliveries VALUES (1, '19c352387288942f28aa846f', 'ci', '1a6f2a1d6058bf96dd3854844f5f59aae5ac3f1b3aeeebb733f0258e8d90f6eb', 'accepted', NULL, '@ROOT@/zoo/many/relu.onnx', '0a014da185d26287038aa273', NULL, 1, '{"source":"@ROOT@/zoo/many/relu.onnx"}', '2026-12-27 10:06:40.483143+00');
INSERT INTO public.deliveries VALUES (3, '9a6d9d202d37457fec769c59', 'ci', NULL, 'ignored', 'It does not lie under the trigger''s source, @ROOT@/zoo/many.', '@ROOT@/zoo/dense/model.onnx', NULL, NULL, 0, '{"source":"@ROOT@/zoo/dense/model.onnx"}', '2026-12-27 10:06:40.527046+00');
INSERT INTO public.job_folders VALUES ('s3://', 1);
INSERT INTO public.job_folders VALUES ('@ROOT@', 1);
INSERT INTO public.job_folders VALUES ('@ROOT@/zoo', 1);
INSERT INTO public.job_folders VALUES ('@ROOT@/zoo/dense', 1);
INSERT INTO public.job_folders VALUES ('s3://', 2);
INSERT INTO public.job_folders VALUES ('@ROOT@', 2);
INSERT INTO public.job_folders VALUES ('@ROOT@/out', 2);
INSERT INTO public.job_folders VALUES ('@ROOT@/out/dense', 2);
INSERT INTO public.job_folders VALUES ('s3://', 3);
INSERT INTO public.job_folders VALUES ('@ROOT@', 3);
INSERT INTO public.job_folders VALUES ('@ROOT@/zoo', 3);
INSERT INTO public.job_folders VALUES ('@ROOT@/zoo/many', 3);
INSERT INTO public.job_folders VALUES ('s3://', 4);
INSERT INTO public.job_folders VALUES ('@ROOT@', 4);
INSERT INTO public.job_folders VALUES ('@ROOT@/zoo', 4);
INSERT INTO public.job_folders VALUES ('@ROOT@/zoo/many', 4);
INSERT INTO public.job_folders VALUES ('s3://', 5);
INSERT INTO public.job_folders VALUES ('@ROOT@', 5);
INSERT INTO public.job_folders VALUES ('@ROOT@/zoo', 5);
INSERT INTO public.job_folders VALUES ('@ROOT@/zoo/many', 5);
INSERT INTO public.job_folders VALUES ('s3://', 6);
INSERT INTO public.job_folders VALUES ('@ROOT@', 6);
INSERT INTO public.job_folders VALUES ('@ROOT@/store', 6);
INSERT INTO public.job_folders VALUES ('@ROOT@/store/uploads', 6);
INSERT INTO public.job_folders VALUES ('@ROOT@/store/uploads/ci', 6);
INSERT INTO public.job_folders VALUES ('@ROOT@/store/uploads/ci/first', 6);
INSERT INTO public.job_folders VALUES ('s3://', 7);
INSERT INTO public.job_folders VALUES ('@ROOT@', 7);
INSERT INTO public.job_folders VALUES ('@ROOT@/zoo', 7);
INSERT INTO public.job_folders VALUES ('@ROOT@/zoo/many', 7);
INSERT INTO public.job_folders VALUES ('s3://', 8);
INSERT INTO public.job_folders VALUES ('@ROOT@', 8);
INSERT INTO public.job_folders VALUES ('@ROOT@/zoo', 8);
INSERT INTO public.job_folders VALUES ('@ROOT@/zoo/many', 8);
INSERT INTO public.job_folders VALUES ('s3://', 9);
INSERT INTO public.job_folders VALUES ('@ROOT@', 9);
INSERT INTO public.job_folders VALUES ('@ROOT@/zoo', 9);
INSERT INTO public.job_folders VALUES ('@ROOT@/zoo/many', 9);
INSERT INTO public.job_folders VALUES ('s3://', 10);
INSERT INTO public.job_folders VALUES ('@ROOT@', 10);
INSERT INTO public.job_folders VALUES ('@ROOT@/zoo', 10);
INSERT INTO public.job_folders VALUES ('@ROOT@/zoo/many', 10);
INSERT INTO public.job_folders VALUES ('s3://', 11);
INSERT INTO public.job_folders VALUES ('@ROOT@', 11);
INSERT INTO public.job_folders VALUES ('@ROOT@/zoo', 11);
INSERT INTO public.job_folders VALUES ('@ROOT@/zoo/dense', 11);
INSERT INTO public.job_labels VALUES ('team=search', 1);
INSERT INTO public.job_totals VALUES ('stage', 'fetch', '5.0', 1, 1.855396);
INSERT INTO public.job_totals VALUES ('stage', 'transform', '0.25', 1, 0.10525999999999999);
INSERT INTO public.job_totals VALUES ('stage', 'verify', '1.0', 1, 0.381974);
INSERT INTO public.job_totals VALUES ('stage', 'load', '0.01', 1, 0.00508);
INSERT INTO public.job_totals VALUES ('stage', 'transform', '0.01', 1, 0.003319);
INSERT INTO public.job_totals VALUES ('stage', 'publish', '0.05', 1, 0.049438);
INSERT INTO public.job_totals VALUES ('stage', 'save', '0.05', 3, 0.047665);
INSERT INTO public.job_totals VALUES ('outcome', 'failed', '', 2, 0);
INSERT INTO public.job_totals VALUES ('outcome', 'succeeded', '', 7, 0);
INSERT INTO public.job_totals VALUES ('stage', 'fetch', '0.25', 8, 0.7833159999999999);
INSERT INTO public.job_totals VALUES ('stage', 'load', '0.05', 6, 0.13309300000000002);
INSERT INTO public.job_totals VALUES ('stage', 'publish', '0.25', 6, 0.65906);
INSERT INTO public.job_totals VALUES ('stage', 'save', '0.01', 4, 0.017016);
INSERT INTO public.job_totals VALUES ('stage', 'transform', '0.05', 5, 0.09337200000000001);
INSERT INTO public.job_totals VALUES ('stage', 'verify', '0.25', 6, 0.6710910000000001);
INSERT INTO public.job_totals VALUES ('outcome', 'cancelled', '', 1, 0);
INSERT INTO public.jobs VALUES (2, '6bb483c6f42cd347ca78ca38', '@ROOT@/out/dense/model.onnx', NULL, '@ROOT@/store/results/admin/6bb483c6f42cd347ca78ca38/model.onnx', 'sha256:cbda6bfadca11fe46ffb34cc762f8508a17123df8e8d2b6c664b3d280227bc3a', 'tidy@1', '{"overwrite":false,"cache":true,"labels":{},"timeout_seconds":null,"copy":[],"callback_url":null,"wait_for_weights_seconds":0.0}', NULL, NULL, 'admin', NULL, 'succeeded', 'default', NULL, 0, 0, 1, 'host:17225', NULL, NULL, '[{"stage":"fetch","step":null,"started_at":"2026-12-27T10:06:36.759544Z","seconds":0.160161},{"stage":"load","step":null,"started_at":"2026-12-27T10:06:36.919705Z","seconds":0.041611},{"stage":"transform","step":0,"started_at":"2026-12-27T10:06:36.961316Z","seconds":0.014754},{"stage":"save","step":null,"started_at":"2026-12-27T10:06:36.976070Z","seconds":0.023674},{"stage":"verify","step":null,"started_at":"2026-12-27T10:06:36.999744Z","seconds":0.381974},{"stage":"publish","step":null,"started_at":"2026-12-27T10:06:37.381718Z","seconds":0.229432}]', NULL, NULL, '2026-12-27 10:06:36.695748+00', '2026-12-27 10:06:36.736214+00', '2026-12-27 10:06:37.617429+00');
INSERT INTO public.jobs VALUES (4, '9ff49cc125e4cc0ed87642ef', '@ROOT@/zoo/many/relu.onnx', NULL, '@ROOT@/store/results/admin/9ff49cc125e4cc0ed87642ef/relu.onnx', 'sha256:bb99cedf2edc15f58607037d982f393fe9c8d7ec97fd03f78c05f06b89fdc179', NULL, '{"overwrite":false,"cache":true,"labels":{},"timeout_seconds":null,"copy":[],"callback_url":null,"wait_for_weights_seconds":0.0}', NULL, NULL, 'admin', NULL, 'failed', 'default', NULL, 0, 0, 1, 'host:17225', NULL, NULL, '[{"stage":"fetch","step":null,"started_at":"2026-12-27T10:06:38.172495Z","seconds":0.079041},{"stage":"load","step":null,"started_at":"2026-12-27T10:06:38.251536Z","seconds":0.032369},{"stage":"transform","step":0,"started_at":"2026-12-27T10:06:38.283905Z","seconds":0.017044},{"stage":"save","step":null,"started_at":"2026-12-27T10:06:38.300949Z","seconds":0.005341},{"stage":"verify","step":null,"started_at":"2026-12-27T10:06:38.306290Z","seconds":0.08194}]', NULL, '{"code":"verification_failed","message":"''y'' differs from the source''s by up to 1.69, in 3 of 8 elements. The cause is rule ''wrong'' in step 1 (rewrite). Seen with seed 0 at n=2. Mend the rule, or narrow it with `where`.","step":"rewrite","details":{"tensor":"y","absolute":1.692854404449463,"relative":0.8381763652981434,"sizes":{"n":2},"seed":0,"step_index":0,"origin":"rule ''wrong''"}}', '2026-12-27 10:06:38.125342+00', '2026-12-27 10:06:38.148293+00', '2026-12-27 10:06:38.392866+00');
INSERT INTO public.jobs VALUES (5, '1bfaaa861677065495a6dc4c', '@ROOT@/zoo/many/relu.onnx', NULL, '@ROOT@/store/results/admin/1bfaaa861677065495a6dc4c/relu.onnx', 'sha256:ed16eeb89cf64210f6290b020879828eba8ca370314faa4268d924e0c87bc990', NULL, '{"overwrite":false,"cache":false,"labels":{},"timeout_seconds":null,"copy":[],"callback_url":null,"wait_for_weights_seconds":0.0}', NULL, '02733db1e1ba7ac05feb4c79', 'admin', NULL, 'succeeded', 'default', NULL, 0, 0, 1, 'host:17225', NULL, NULL, '[{"stage":"fetch","step":null,"started_at":"2026-12-27T10:06:38.507723Z","seconds":0.151902},{"stage":"load","step":null,"started_at":"2026-12-27T10:06:38.659625Z","seconds":0.00508},{"stage":"transform","step":0,"started_at":"2026-12-27T10:06:38.664705Z","seconds":0.003319},{"stage":"save","step":null,"started_at":"2026-12-27T10:06:38.668024Z","seconds":0.013746},{"stage":"verify","step":null,"started_at":"2026-12-27T10:06:38.681770Z","seconds":0.112489},{"stage":"publish","step":null,"started_at":"2026-12-27T10:06:38.794259Z","seconds":0.088117}]', NULL, NULL, '2026-12-27 10:06:38.448894+00', '2026-12-27 10:06:38.485473+00', '2026-12-27 10:06:38.883963+00');
INSERT INTO public.jobs VALUES (9, '0a014da185d26287038aa273', '@ROOT@/zoo/many/relu.onnx', NULL, '@ROOT@/store/results/admin/0a014da185d26287038aa273/relu.onnx', 'sha256:4986cd05f77c7c4b101a082a085bc07c5875f38c1a22fd5967d2589321d552bf', 'tidy@2', '{"overwrite":false,"cache":true,"labels":{},"timeout_seconds":null,"copy":[],"callback_url":null,"wait_for_weights_seconds":900.0}', NULL, NULL, 'admin', NULL, 'succeeded', 'default', NULL, 0, 0, 1, 'host:17225', NULL, NULL, '[{"stage":"fetch","step":null,"started_at":"2026-12-27T10:06:40.535363Z","seconds":0.076375},{"stage":"load","step":null,"started_at":"2026-12-27T10:06:40.611738Z","seconds":0.023655},{"stage":"transform","step":0,"started_at":"2026-12-27T10:06:40.635393Z","seconds":0.031756},{"stage":"save","step":null,"started_at":"2026-12-27T10:06:40.667149Z","seconds":0.008921},{"stage":"verify","step":null,"started_at":"2026-12-27T10:06:40.676070Z","seconds":0.10013},{"stage":"publish","step":null,"started_at":"2026-12-27T10:06:40.776200Z","seconds":0.052456}]', NULL, NULL, '2026-12-27 10:06:40.489761+00', '2026-12-27 10:06:40.511438+00', '2026-12-27 10:06:40.829924+00');
INSERT INTO public.jobs VALUES (10, '369e7ba39c579ca9019c6943', '@ROOT@/zoo/many/relu.onnx', NULL, '@ROOT@/store/results/admin/369e7ba39c579ca9019c6943/relu.onnx', 'sha256:4986cd05f77c7c4b101a082a085bc07c5875f38c1a22fd5967d2589321d552bf', 'tidy@2', '{"overwrite":false,"cache":true,"labels":{},"timeout_seconds":null,"copy":[],"callback_url":null,"wait_for_weights_seconds":0.0}', NULL, NULL, 'admin', NULL, 'cancelled', 'default', NULL, 0, 0, 0, NULL, NULL, NULL, NULL, NULL, NULL, '2026-12-27 10:06:43.016934+00', NULL, '2026-12-27 10:06:43.05512+00');
INSERT INTO public.jobs VALUES (11, '62dc84a19bbc001326747db0', '@ROOT@/zoo/dense/model.onnx', NULL, '@ROOT@/store/results/admin/62dc84a19bbc001326747db0/model.onnx', 'sha256:4986cd05f77c7c4b101a082a085bc07c5875f38c1a22fd5967d2589321d552bf', 'tidy@2', '{"overwrite":false,"cache":true,"labels":{},"timeout_seconds":null,"copy":[],"callback_url":null,"wait_for_weights_seconds":0.0}', NULL, NULL, 'admin', NULL, 'queued', 'default', NULL, 0, 0, 0, NULL, NULL, NULL, NULL, NULL, NULL, '2026-12-27 10:06:43.097441+00', NULL, NULL);
INSERT INTO public.jobs VALUES (1, '1dd5300065995a0f9ca98a78', '@ROOT@/zoo/dense/model.onnx', NULL, '@ROOT@/out/dense/model.onnx', 'sha256:99ce058a1e83c4e0bdbd8651dd986c36edbd107dcf98d61f3970738f463c48bb', NULL, '{"overwrite":false,"cache":true,"labels":{"team":"search"},"timeout_seconds":null,"copy":["*.json"],"callback_url":"http://127.0.0.1:34049/","wait_for_weights_seconds":0.0}', NULL, NULL, 'admin', NULL, 'succeeded', 'default', NULL, 0, 0, 1, 'host:17225', NULL, NULL, '[{"stage":"fetch","step":null,"started_at":"2026-12-27T10:06:34.264339Z","seconds":1.855396},{"stage":"load","step":null,"started_at":"2026-12-27T10:06:36.119735Z","seconds":0.010719},{"stage":"transform","step":0,"started_at":"2026-12-27T10:06:36.130454Z","seconds":0.021959},{"stage":"transform","step":1,"started_at":"2026-12-27T10:06:36.152413Z","seconds":0.005936},{"stage":"transform","step":2,"started_at":"2026-12-27T10:06:36.158349Z","seconds":0.013455},{"stage":"transform","step":3,"started_at":"2026-12-27T10:06:36.171804Z","seconds":0.00009},{"stage":"transform","step":4,"started_at":"2026-12-27T10:06:36.171894Z","seconds":0.000044},{"stage":"transform","step":5,"started_at":"2026-12-27T10:06:36.171938Z","seconds":0.007479},{"stage":"transform","step":6,"started_at":"2026-12-27T10:06:36.179417Z","seconds":0.003518},{"stage":"transform","step":7,"started_at":"2026-12-27T10:06:36.182935Z","seconds":0.019803},{"stage":"transform","step":8,"started_at":"2026-12-27T10:06:36.202738Z","seconds":0.008559},{"stage":"transform","step":9,"started_at":"2026-12-27T10:06:36.211297Z","seconds":0.024417},{"stage":"save","step":null,"started_at":"2026-12-27T10:06:36.235714Z","seconds":0.000077},{"stage":"verify","step":null,"started_at":"2026-12-27T10:06:36.235791Z","seconds":0.197435},{"stage":"publish","step":null,"started_at":"2026-12-27T10:06:36.433226Z","seconds":0.156106}]', NULL, NULL, '2026-12-27 10:06:33.304539+00', '2026-12-27 10:06:34.243986+00', '2026-12-27 10:06:36.599363+00');
INSERT INTO public.jobs VALUES (3, '02733db1e1ba7ac05feb4c79', '@ROOT@/zoo/many/relu.onnx', NULL, '@ROOT@/store/results/admin/02733db1e1ba7ac05feb4c79/relu.onnx', 'sha256:ed16eeb89cf64210f6290b020879828eba8ca370314faa4268d924e0c87bc990', NULL, '{"overwrite":false,"cache":true,"labels":{},"timeout_seconds":null,"copy":[],"callback_url":null,"wait_for_weights_seconds":0.0}', NULL, NULL, 'admin', NULL, 'succeeded', 'default', NULL, 0, 0, 1, 'host:17225', NULL, NULL, '[{"stage":"fetch","step":null,"started_at":"2026-12-27T10:06:37.744130Z","seconds":0.102231},{"stage":"load","step":null,"started_at":"2026-12-27T10:06:37.846361Z","seconds":0.01367},{"stage":"transform","step":0,"started_at":"2026-12-27T10:06:37.860031Z","seconds":0.019134},{"stage":"save","step":null,"started_at":"2026-12-27T10:06:37.879165Z","seconds":0.002677},{"stage":"verify","step":null,"started_at":"2026-12-27T10:06:37.881842Z","seconds":0.106417},{"stage":"publish","step":null,"started_at":"2026-12-27T10:06:37.988259Z","seconds":0.064031}]', NULL, NULL, '2026-12-27 10:06:37.705849+00', '2026-12-27 10:06:37.73332+00', '2026-12-27 10:06:38.053788+00');
INSERT INTO public.jobs VALUES (6, 'aa23ef336341fe56b9eaf7e3', '@ROOT@/store/uploads/ci/first/model.onnx', NULL, '@ROOT@/store/results/ci/aa23ef336341fe56b9eaf7e3/model.onnx', 'sha256:cbda6bfadca11fe46ffb34cc762f8508a17123df8e8d2b6c664b3d280227bc3a', NULL, '{"overwrite":false,"cache":true,"labels":{},"timeout_seconds":null,"copy":[],"callback_url":null,"wait_for_weights_seconds":0.0}', NULL, NULL, 'ci', NULL, 'succeeded', 'default', NULL, 0, 0, 1, 'host:17225', NULL, NULL, '[{"stage":"fetch","step":null,"started_at":"2026-12-27T10:06:39.501733Z","seconds":0.069948},{"stage":"load","step":null,"started_at":"2026-12-27T10:06:39.571681Z","seconds":0.011069},{"stage":"transform","step":0,"started_at":"2026-12-27T10:06:39.582750Z","seconds":0.010684},{"stage":"save","step":null,"started_at":"2026-12-27T10:06:39.593434Z","seconds":0.010245},{"stage":"verify","step":null,"started_at":"2026-12-27T10:06:39.603679Z","seconds":0.07268},{"stage":"publish","step":null,"started_at":"2026-12-27T10:06:39.676359Z","seconds":0.049438}]', NULL, NULL, '2026-12-27 10:06:39.475172+00', '2026-12-27 10:06:39.497906+00', '2026-12-27 10:06:39.729701+00');
INSERT INTO public.jobs VALUES (7, 'bd097a3ec2ff037860d6bf45', '@ROOT@/zoo/many/broken.onnx', NULL, '@ROOT@/store/results/admin/8b4e73d794a693bca97ae07f/broken.onnx', 'sha256:cbda6bfadca11fe46ffb34cc762f8508a17123df8e8d2b6c664b3d280227bc3a', NULL, '{"overwrite":false,"cache":true,"labels":{},"timeout_seconds":null,"copy":[],"callback_url":null,"wait_for_weights_seconds":0.0}', '8b4e73d794a693bca97ae07f', NULL, 'admin', NULL, 'failed', 'default', NULL, 0, 0, 1, 'host:17225', NULL, NULL, '[{"stage":"fetch","step":null,"started_at":"2026-12-27T10:06:40.060841Z","seconds":0.074777}]', NULL, '{"code":"invalid_model","message":"''broken.onnx'' is not an ONNX model: its bytes are not ONNX''s protobuf. Check that it is the right file, and export, copy or download it again.","step":null,"details":{}}', '2026-12-27 10:06:40.006866+00', '2026-12-27 10:06:40.036547+00', '2026-12-27 10:06:40.142033+00');
INSERT INTO public.jobs VALUES (8, '0d209f4a5c595d6ba0e16838', '@ROOT@/zoo/many/relu.onnx', NULL, '@ROOT@/store/results/admin/8b4e73d794a693bca97ae07f/relu.onnx', 'sha256:cbda6bfadca11fe46ffb34cc762f8508a17123df8e8d2b6c664b3d280227bc3a', NULL, '{"overwrite":false,"cache":true,"labels":{},"timeout_seconds":null,"copy":[],"callback_url":null,"wait_for_weights_seconds":0.0}', '8b4e73d794a693bca97ae07f', NULL, 'admin', NULL, 'succeeded', 'default', NULL, 0, 0, 1, 'host:17225', NULL, NULL, '[{"stage":"fetch","step":null,"started_at":"2026-12-27T10:06:40.112999Z","seconds":0.068881},{"stage":"publish","step":null,"started_at":"2026-12-27T10:06:40.181880Z","seconds":0.068918}]', NULL, NULL, '2026-12-27 10:06:40.006866+00', '2026-12-27 10:06:40.084795+00', '2026-12-27 10:06:40.256669+00');
INSERT INTO public.pipeline_documents VALUES ('sha256:b3a24e24939ba9a643a6a5d4c63063550156a9bf1d12b18358668fb6723339d2', '{"steps":[{"type":"infer_shapes","policy":"strict"},{"type":"rename_axes","missing":"ignore","axes":{"x*":{"0":"batch"}},"names":{"n":"rows"},"merge":true},{"type":"fix_axes","missing":"ignore","sizes":{"rows":2},"axes":{"x":{"-1":16}}},{"type":"free_axes","missing":"ignore","axes":{"x":{"0":"batch"}}},{"type":"rename_tensors","missing":"ignore","names":{"123":"größe"}},{"type":"extract","missing":"ignore","inputs":["t"],"outputs":["r"],"shapes":{"t":["batch",32,null]},"types":{"t":"float32"}},{"type":"convert_opset","opset":13,"ir_version":8},{"type":"convert_opset","opset":{"min":13,"max":17}},{"type":"rewrite","rules":[{"name":"relu","match":"Relu(x)","let":{"kind":"dtype(x)"},"where":"kind == \"float32\"","replace":"Max(x, 0)","opsets":{"min":13,"max":21},"shared":"skip","approximate":true}],"packs":["cleanup","layout","fuse"],"require_match":true},{"type":"simplify"},{"type":"require","static_shapes":true,"domains":["ai.onnx"],"allow_ops":["MatMul","Max"],"forbid_ops":["Erf"]}],"verify":{"level":"numeric","rtol":0.01,"atol":0.001,"axis_sizes":{"batch":[1,3]},"inputs":{"x":{"low":-1.0,"high":1.0},"mask":{"value":[[1,0]]}},"samples":["@ROOT@/zoo/samples.npz"]},"save":{"weights":"external","weights_name":"{stem}.data"}}');
INSERT INTO public.pipeline_documents VALUES ('sha256:cbda6bfadca11fe46ffb34cc762f8508a17123df8e8d2b6c664b3d280227bc3a', '{"steps":[{"type":"infer_shapes"}]}');
INSERT INTO public.pipeline_documents VALUES ('sha256:4986cd05f77c7c4b101a082a085bc07c5875f38c1a22fd5967d2589321d552bf', '{"steps":[{"type":"simplify"}]}');
INSERT INTO public.pipeline_documents VALUES ('sha256:99ce058a1e83c4e0bdbd8651dd986c36edbd107dcf98d61f3970738f463c48bb', '{"steps":[{"type":"infer_shapes"},{"type":"rename_axes","names":{"n":"rows"}},{"type":"fix_axes","sizes":{"rows":2}},{"type":"free_axes","axes":{"x":{"0":"batch"}}},{"type":"rename_tensors","names":{"r":"größe"}},{"type":"extract","outputs":["größe"]},{"type":"convert_opset","opset":17},{"type":"rewrite","rules":[{"name":"relu","match":"Relu(x)","replace":"Max(x, 0)"}]},{"type":"simplify"},{"type":"require","forbid_ops":["Relu"]}]}');
INSERT INTO public.pipeline_documents VALUES ('sha256:ed16eeb89cf64210f6290b020879828eba8ca370314faa4268d924e0c87bc990', '{"steps":[{"type":"infer_shapes"}],"verify":{"samples":["@ROOT@/zoo/samples.npz"]}}');
INSERT INTO public.pipeline_documents VALUES ('sha256:bb99cedf2edc15f58607037d982f393fe9c8d7ec97fd03f78c05f06b89fdc179', '{"steps":[{"type":"rewrite","rules":[{"name":"wrong","match":"Relu(x)","replace":"Abs(x)"}]}]}');
INSERT INTO public.provenance VALUES ('1dd5300065995a0f9ca98a78', '@ROOT@/zoo/dense/model.onnx', 'sha256:c53f24de058a0b8aa43e259d5ba6837203e96275c0a5de9693aeb4bfe37acd81', '[{"name":"model.onnx","sha256":"60e9a0c24ac719cae9bb8cff946d3f008a32da8a02c0439eb0830de480a542a4","size":204,"uri":"@ROOT@/zoo/dense/model.onnx","etag":"\"ba59bf11bf860d51b2db7fa239300312\"","version":null},{"name":"w.bin","sha256":"9354ac2cdc45d5b68eecc0ac4feeae881c394215e7853736950a56ee4fac9fb5","size":1280,"uri":"@ROOT@/zoo/dense/w.bin","etag":"\"becf88b1e6464887c6060610e709cb2c\"","version":null}]', '[]', '@ROOT@/out/dense/model.onnx', 'sha256:2b923ee6d1dcb6de8ce6fce1611528bcbb17417778ded20a2003da8930f25d6f', '[{"name":"model.onnx","sha256":"24eee958a1bf96bac4639f46f7f121c4e15c1927c5808f249715ed47e74c471b","size":369},{"name":"weights-9354ac2cdc45d5b68eecc0ac4feeae881c394215e7853736950a56ee4fac9fb5.data","sha256":"9354ac2cdc45d5b68eecc0ac4feeae881c394215e7853736950a56ee4fac9fb5","size":1280}]', '[{"name":"config.json","sha256":"9c7d1f87801b96c271a3b6dcdadd91af0ef25da6816cd04f128dc40e3618747f","size":14}]', 'sha256:99ce058a1e83c4e0bdbd8651dd986c36edbd107dcf98d61f3970738f463c48bb', '{"steps":[{"type":"infer_shapes","changed":true,"seconds":0.011572938000199429,"warnings":[],"values":4,"resolved":4,"share_resolved":1.0,"replaced":[],"lost_at":[]},{"type":"rename_axes","changed":true,"seconds":0.0034379290000288165,"warnings":[],"renamed":{"n":"rows"}},{"type":"fix_axes","changed":true,"seconds":0.001938118999987637,"warnings":[],"fixed":{"x":{"0":2}}},{"type":"free_axes","changed":true,"seconds":0.00154657899997801,"warnings":[],"freed":{"x":{"0":2}},"repaired":[]},{"type":"rename_tensors","changed":true,"seconds":0.00040267599979415536,"warnings":[],"renamed":{"r":"größe"}},{"type":"extract","changed":true,"seconds":0.007839453000087815,"warnings":[],"inputs":["x"],"outputs":["größe"],"nodes_kept":3},{"type":"convert_opset","changed":true,"seconds":0.0023433489998296864,"warnings":[],"source_opset":18,"opset":17,"source_ir_version":8,"ir_version":8,"operators":{"Identity":{"relabelled":1,"adapted":0,"rebuilt":0},"MatMul":{"relabelled":1,"adapted":0,"rebuilt":0},"Relu":{"relabelled":1,"adapted":0,"rebuilt":0}},"inlined_functions":[]},{"type":"rewrite","changed":true,"seconds":0.011299823999934233,"warnings":[],"rules":[{"name":"relu","pack":null,"matches":1,"matched":["Relu node that makes ''größe''"],"misses":[],"skipped":null}]},{"type":"simplify","changed":true,"seconds":0.011360643999978493,"warnings":[],"nodes_before":3,"nodes_after":2,"folded":0,"resolved_shapes":0,"inlined_branches":0,"merged_nodes":0,"merged_weights":0,"lifted_constants":0,"removed_dead":0,"rules":{"drop-identity":1}},{"type":"require","changed":false,"seconds":0.0201400379999086,"warnings":[]}],"verification":{"level":"numeric","reason":null,"short_of_memory":false,"trials":[{"sizes":{"rows":2},"seed":0,"sample":null},{"sizes":{"rows":2},"seed":1,"sample":null},{"sizes":{"rows":2},"seed":2,"sample":null},{"sizes":{},"seed":0,"sample":null},{"sizes":{},"seed":1,"sample":null},{"sizes":{"batch":6},"seed":0,"sample":null},{"sizes":{"batch":2},"seed":0,"sample":null},{"sizes":{"batch":3},"seed":1,"sample":null},{"sizes":{"batch":1},"seed":2,"sample":null}],"regions":1,"differences":[],"warnings":[],"seconds":0.15920383099978608},"before":{"ir_version":8,"opsets":{"ai.onnx":18},"inputs":[{"name":"x","type":"float32","shape":["n",4]}],"outputs":[{"name":"y","type":"float32","shape":["n",80]}],"operators":{"MatMul":1,"Identity":1,"Relu":1,"Neg":1},"nodes":4,"bytes":1484},"after":{"ir_version":8,"opsets":{"ai.onnx":17},"inputs":[{"name":"x","type":"float32","shape":["batch",4]}],"outputs":[{"name":"größe","type":"float32","shape":["batch",80]}],"operators":{"MatMul":1,"Max":1},"nodes":2,"bytes":1649}}', '{"onnxmill":"0.1.0","onnx":"1.24.0","onnx-ir":"1.2.0","onnxruntime":"1.32.0","numpy":"2.4.6"}', false, NULL, 'c50294e9789d2bb4edca48507a36dcc4f1a50b27c2faa0921407726952727bb1', NULL, '{"_type":"https://in-toto.io/Statement/v1","subject":[{"name":"model.onnx","uri":"@ROOT@/out/dense/model.onnx","digest":{"sha256":"24eee958a1bf96bac4639f46f7f121c4e15c1927c5808f249715ed47e74c471b"},"annotations":{"onnxmill_modelDigest":"sha256:2b923ee6d1dcb6de8ce6fce1611528bcbb17417778ded20a2003da8930f25d6f"}},{"name":"weights-9354ac2cdc45d5b68eecc0ac4feeae881c394215e7853736950a56ee4fac9fb5.data","uri":"@ROOT@/out/dense/weights-9354ac2cdc45d5b68eecc0ac4feeae881c394215e7853736950a56ee4fac9fb5.data","digest":{"sha256":"9354ac2cdc45d5b68eecc0ac4feeae881c394215e7853736950a56ee4fac9fb5"}},{"name":"config.json","uri":"@ROOT@/out/dense/config.json","digest":{"sha256":"9c7d1f87801b96c271a3b6dcdadd91af0ef25da6816cd04f128dc40e3618747f"}}],"predicateType":"https://slsa.dev/provenance/v1","predicate":{"buildDefinition":{"buildType":"urn:onnxmill:job:v1","externalParameters":{"source":"@ROOT@/zoo/dense/model.onnx","destination":"@ROOT@/out/dense/model.onnx","pipeline":{"steps":[{"type":"infer_shapes"},{"type":"rename_axes","names":{"n":"rows"}},{"type":"fix_axes","sizes":{"rows":2}},{"type":"free_axes","axes":{"x":{"0":"batch"}}},{"type":"rename_tensors","names":{"r":"größe"}},{"type":"extract","outputs":["größe"]},{"type":"convert_opset","opset":17},{"type":"rewrite","rules":[{"name":"relu","match":"Relu(x)","replace":"Max(x, 0)"}]},{"type":"simplify"},{"type":"require","forbid_ops":["Relu"]}]},"copy":["*.json"]},"internalParameters":{},"resolvedDependencies":[{"name":"model.onnx","uri":"@ROOT@/zoo/dense/model.onnx","digest":{"sha256":"60e9a0c24ac719cae9bb8cff946d3f008a32da8a02c0439eb0830de480a542a4"},"annotations":{"onnxmill_etag":"\"ba59bf11bf860d51b2db7fa239300312\"","onnxmill_modelDigest":"sha256:c53f24de058a0b8aa43e259d5ba6837203e96275c0a5de9693aeb4bfe37acd81"}},{"name":"w.bin","uri":"@ROOT@/zoo/dense/w.bin","digest":{"sha256":"9354ac2cdc45d5b68eecc0ac4feeae881c394215e7853736950a56ee4fac9fb5"},"annotations":{"onnxmill_etag":"\"becf88b1e6464887c6060610e709cb2c\""}},{"name":"config.json","uri":"@ROOT@/zoo/dense/config.json","digest":{"sha256":"9c7d1f87801b96c271a3b6dcdadd91af0ef25da6816cd04f128dc40e3618747f"}}]},"runDetails":{"builder":{"id":"urn:onnxmill:worker","version":{"onnxmill":"0.1.0","onnx":"1.24.0","onnx-ir":"1.2.0","onnxruntime":"1.32.0","numpy":"2.4.6"}},"metadata":{"invocationId":"1dd5300065995a0f9ca98a78","startedOn":"2026-12-27T10:06:34.264339Z","finishedOn":"2026-12-27T10:06:36.481777Z"},"onnxmill_verification":{"level":"numeric","reason":null}}}}', 'host:17225', 'admin', '2026-12-27 10:06:34.243986+00', '2026-12-27 10:06:36.599363+00');
INSERT INTO public.provenance VALUES ('6bb483c6f42cd347ca78ca38', '@ROOT@/out/dense/model.onnx', 'sha256:2b923ee6d1dcb6de8ce6fce1611528bcbb17417778ded20a2003da8930f25d6f', '[{"name":"model.onnx","sha256":"24eee958a1bf96bac4639f46f7f121c4e15c1927c5808f249715ed47e74c471b","size":369,"uri":"@ROOT@/out/dense/model.onnx","etag":"\"ea0961d0e79cd4e386c069bee9e6faa1\"","version":null},{"name":"weights-9354ac2cdc45d5b68eecc0ac4feeae881c394215e7853736950a56ee4fac9fb5.data","sha256":"9354ac2cdc45d5b68eecc0ac4feeae881c394215e7853736950a56ee4fac9fb5","size":1280,"uri":"@ROOT@/out/dense/weights-9354ac2cdc45d5b68eecc0ac4feeae881c394215e7853736950a56ee4fac9fb5.data","etag":"\"becf88b1e6464887c6060610e709cb2c\"","version":null}]', '[]', '@ROOT@/store/results/admin/6bb483c6f42cd347ca78ca38/model.onnx', 'sha256:2b923ee6d1dcb6de8ce6fce1611528bcbb17417778ded20a2003da8930f25d6f', '[{"name":"model.onnx","sha256":"24eee958a1bf96bac4639f46f7f121c4e15c1927c5808f249715ed47e74c471b","size":369},{"name":"weights-9354ac2cdc45d5b68eecc0ac4feeae881c394215e7853736950a56ee4fac9fb5.data","sha256":"9354ac2cdc45d5b68eecc0ac4feeae881c394215e7853736950a56ee4fac9fb5","size":1280}]', '[]', 'sha256:cbda6bfadca11fe46ffb34cc762f8508a17123df8e8d2b6c664b3d280227bc3a', '{"steps":[{"type":"infer_shapes","changed":false,"seconds":0.020781548000059047,"warnings":[],"values":2,"resolved":2,"share_resolved":1.0,"replaced":[],"lost_at":[]}],"verification":{"level":"numeric","reason":null,"short_of_memory":false,"trials":[{"sizes":{"batch":2},"seed":0,"sample":null},{"sizes":{"batch":3},"seed":1,"sample":null},{"sizes":{"batch":1},"seed":2,"sample":null}],"regions":0,"differences":[],"warnings":[],"seconds":0.07834907100004784},"before":{"ir_version":8,"opsets":{"ai.onnx":17},"inputs":[{"name":"x","type":"float32","shape":["batch",4]}],"outputs":[{"name":"größe","type":"float32","shape":["batch",80]}],"operators":{"MatMul":1,"Max":1},"nodes":2,"bytes":1649},"after":{"ir_version":8,"opsets":{"ai.onnx":17},"inputs":[{"name":"x","type":"float32","shape":["batch",4]}],"outputs":[{"name":"größe","type":"float32","shape":["batch",80]}],"operators":{"MatMul":1,"Max":1},"nodes":2,"bytes":1649}}', '{"onnxmill":"0.1.0","onnx":"1.24.0","onnx-ir":"1.2.0","onnxruntime":"1.32.0","numpy":"2.4.6"}', false, NULL, 'ff49560f310dd8784ce9821d9409e6cb92174408d2a8d93543c44b9271311dc7', NULL, '{"_type":"https://in-toto.io/Statement/v1","subject":[{"name":"model.onnx","uri":"@ROOT@/store/results/admin/6bb483c6f42cd347ca78ca38/model.onnx","digest":{"sha256":"24eee958a1bf96bac4639f46f7f121c4e15c1927c5808f249715ed47e74c471b"},"annotations":{"onnxmill_modelDigest":"sha256:2b923ee6d1dcb6de8ce6fce1611528bcbb17417778ded20a2003da8930f25d6f"}},{"name":"weights-9354ac2cdc45d5b68eecc0ac4feeae881c394215e7853736950a56ee4fac9fb5.data","uri":"@ROOT@/store/results/admin/6bb483c6f42cd347ca78ca38/weights-9354ac2cdc45d5b68eecc0ac4feeae881c394215e7853736950a56ee4fac9fb5.data","digest":{"sha256":"9354ac2cdc45d5b68eecc0ac4feeae881c394215e7853736950a56ee4fac9fb5"}}],"predicateType":"https://slsa.dev/provenance/v1","predicate":{"buildDefinition":{"buildType":"urn:onnxmill:job:v1","externalParameters":{"source":"@ROOT@/out/dense/model.onnx","destination":"@ROOT@/store/results/admin/6bb483c6f42cd347ca78ca38/model.onnx","pipeline":{"steps":[{"type":"infer_shapes"}]},"pipelineName":"tidy@1"},"internalParameters":{},"resolvedDependencies":[{"name":"model.onnx","uri":"@ROOT@/out/dense/model.onnx","digest":{"sha256":"24eee958a1bf96bac4639f46f7f121c4e15c1927c5808f249715ed47e74c471b"},"annotations":{"onnxmill_etag":"\"ea0961d0e79cd4e386c069bee9e6faa1\"","onnxmill_modelDigest":"sha256:2b923ee6d1dcb6de8ce6fce1611528bcbb17417778ded20a2003da8930f25d6f"}},{"name":"weights-9354ac2cdc45d5b68eecc0ac4feeae881c394215e7853736950a56ee4fac9fb5.data","uri":"@ROOT@/out/dense/weights-9354ac2cdc45d5b68eecc0ac4feeae881c394215e7853736950a56ee4fac9fb5.data","digest":{"sha256":"9354ac2cdc45d5b68eecc0ac4feeae881c394215e7853736950a56ee4fac9fb5"},"annotations":{"onnxmill_etag":"\"becf88b1e6464887c6060610e709cb2c\""}}]},"runDetails":{"builder":{"id":"urn:onnxmill:worker","version":{"onnxmill":"0.1.0","onnx":"1.24.0","onnx-ir":"1.2.0","onnxruntime":"1.32.0","numpy":"2.4.6"}},"metadata":{"invocationId":"6bb483c6f42cd347ca78ca38","startedOn":"2026-12-27T10:06:36.759544Z","finishedOn":"2026-12-27T10:06:37.381913Z"},"onnxmill_verification":{"level":"numeric","reason":null}}}}', 'host:17225', 'admin', '2026-12-27 10:06:36.736214+00', '2026-12-27 10:06:37.617429+00');
INSERT INTO public.provenance VALUES ('02733db1e1ba7ac05feb4c79', '@ROOT@/zoo/many/relu.onnx', 'sha256:eefb880d2264b5b9c6e53ff4562344a391cd94d03dcd0aa16951e90b65bbca70', '[{"name":"relu.onnx","sha256":"eefb880d2264b5b9c6e53ff4562344a391cd94d03dcd0aa16951e90b65bbca70","size":71,"uri":"@ROOT@/zoo/many/relu.onnx","etag":"\"9dd3ff7d4950b86bb247ee2a31b80862\"","version":null}]', '[{"name":"0/samples.npz","sha256":"d404897d9eeede5804f0852b524e90083898c26e4d132b81c26a72b73279a152","size":304,"uri":"@ROOT@/zoo/samples.npz","etag":"\"c03761191f7f2039d82e4cc75187f130\"","version":null}]', '@ROOT@/store/results/admin/02733db1e1ba7ac05feb4c79/relu.onnx', 'sha256:eefb880d2264b5b9c6e53ff4562344a391cd94d03dcd0aa16951e90b65bbca70', '[{"name":"relu.onnx","sha256":"eefb880d2264b5b9c6e53ff4562344a391cd94d03dcd0aa16951e90b65bbca70","size":71}]', '[]', 'sha256:ed16eeb89cf64210f6290b020879828eba8ca370314faa4268d924e0c87bc990', '{"steps":[{"type":"infer_shapes","changed":false,"seconds":0.01048328600018067,"warnings":[],"values":1,"resolved":1,"share_resolved":1.0,"replaced":[],"lost_at":[]}],"verification":{"level":"numeric","reason":null,"short_of_memory":false,"trials":[{"sizes":{"n":3},"seed":0,"sample":"samples.npz"},{"sizes":{"n":2},"seed":0,"sample":null},{"sizes":{"n":3},"seed":1,"sample":null},{"sizes":{"n":1},"seed":2,"sample":null}],"regions":0,"differences":[],"warnings":[],"seconds":0.08846638499994697},"before":{"ir_version":8,"opsets":{"ai.onnx":18},"inputs":[{"name":"x","type":"float32","shape":["n",4]}],"outputs":[{"name":"y","type":"float32","shape":["n",4]}],"operators":{"Relu":1},"nodes":1,"bytes":71},"after":{"ir_version":8,"opsets":{"ai.onnx":18},"inputs":[{"name":"x","type":"float32","shape":["n",4]}],"outputs":[{"name":"y","type":"float32","shape":["n",4]}],"operators":{"Relu":1},"nodes":1,"bytes":71}}', '{"onnxmill":"0.1.0","onnx":"1.24.0","onnx-ir":"1.2.0","onnxruntime":"1.32.0","numpy":"2.4.6"}', false, NULL, '46bc984c5c1e1d5e566c14214cfd1ba19aabcd2a7ea7ffbe74598d45cafb1aab', NULL, '{"_type":"https://in-toto.io/Statement/v1","subject":[{"name":"relu.onnx","uri":"@ROOT@/store/results/admin/02733db1e1ba7ac05feb4c79/relu.onnx","digest":{"sha256":"eefb880d2264b5b9c6e53ff4562344a391cd94d03dcd0aa16951e90b65bbca70"},"annotations":{"onnxmill_modelDigest":"sha256:eefb880d2264b5b9c6e53ff4562344a391cd94d03dcd0aa16951e90b65bbca70"}}],"predicateType":"https://slsa.dev/provenance/v1","predicate":{"buildDefinition":{"buildType":"urn:onnxmill:job:v1","externalParameters":{"source":"@ROOT@/zoo/many/relu.onnx","destination":"@ROOT@/store/results/admin/02733db1e1ba7ac05feb4c79/relu.onnx","pipeline":{"steps":[{"type":"infer_shapes"}],"verify":{"samples":["@ROOT@/zoo/samples.npz"]}}},"internalParameters":{},"resolvedDependencies":[{"name":"relu.onnx","uri":"@ROOT@/zoo/many/relu.onnx","digest":{"sha256":"eefb880d2264b5b9c6e53ff4562344a391cd94d03dcd0aa16951e90b65bbca70"},"annotations":{"onnxmill_etag":"\"9dd3ff7d4950b86bb247ee2a31b80862\"","onnxmill_modelDigest":"sha256:eefb880d2264b5b9c6e53ff4562344a391cd94d03dcd0aa16951e90b65bbca70"}},{"name":"0/samples.npz","uri":"@ROOT@/zoo/samples.npz","digest":{"sha256":"d404897d9eeede5804f0852b524e90083898c26e4d132b81c26a72b73279a152"},"annotations":{"onnxmill_etag":"\"c03761191f7f2039d82e4cc75187f130\""}}]},"runDetails":{"builder":{"id":"urn:onnxmill:worker","version":{"onnxmill":"0.1.0","onnx":"1.24.0","onnx-ir":"1.2.0","onnxruntime":"1.32.0","numpy":"2.4.6"}},"metadata":{"invocationId":"02733db1e1ba7ac05feb4c79","startedOn":"2026-12-27T10:06:37.744130Z","finishedOn":"2026-12-27T10:06:37.988455Z"},"onnxmill_verification":{"level":"numeric","reason":null}}}}', 'host:17225', 'admin', '2026-12-27 10:06:37.73332+00', '2026-12-27 10:06:38.053788+00');
INSERT INTO public.provenance VALUES ('1bfaaa861677065495a6dc4c', '@ROOT@/zoo/many/relu.onnx', 'sha256:eefb880d2264b5b9c6e53ff4562344a391cd94d03dcd0aa16951e90b65bbca70', '[{"name":"relu.onnx","sha256":"eefb880d2264b5b9c6e53ff4562344a391cd94d03dcd0aa16951e90b65bbca70","size":71,"uri":"@ROOT@/zoo/many/relu.onnx","etag":"\"9dd3ff7d4950b86bb247ee2a31b80862\"","version":null}]', '[{"name":"0/samples.npz","sha256":"d404897d9eeede5804f0852b524e90083898c26e4d132b81c26a72b73279a152","size":304,"uri":"@ROOT@/zoo/samples.npz","etag":"\"c03761191f7f2039d82e4cc75187f130\"","version":null}]', '@ROOT@/store/results/admin/1bfaaa861677065495a6dc4c/relu.onnx', 'sha256:eefb880d2264b5b9c6e53ff4562344a391cd94d03dcd0aa16951e90b65bbca70', '[{"name":"relu.onnx","sha256":"eefb880d2264b5b9c6e53ff4562344a391cd94d03dcd0aa16951e90b65bbca70","size":71}]', '[]', 'sha256:ed16eeb89cf64210f6290b020879828eba8ca370314faa4268d924e0c87bc990', '{"steps":[{"type":"infer_shapes","changed":false,"seconds":0.0024954839998372336,"warnings":[],"values":1,"resolved":1,"share_resolved":1.0,"replaced":[],"lost_at":[]}],"verification":{"level":"numeric","reason":null,"short_of_memory":false,"trials":[{"sizes":{"n":3},"seed":0,"sample":"samples.npz"},{"sizes":{"n":2},"seed":0,"sample":null},{"sizes":{"n":3},"seed":1,"sample":null},{"sizes":{"n":1},"seed":2,"sample":null}],"regions":0,"differences":[],"warnings":[],"seconds":0.08781944800011843},"before":{"ir_version":8,"opsets":{"ai.onnx":18},"inputs":[{"name":"x","type":"float32","shape":["n",4]}],"outputs":[{"name":"y","type":"float32","shape":["n",4]}],"operators":{"Relu":1},"nodes":1,"bytes":71},"after":{"ir_version":8,"opsets":{"ai.onnx":18},"inputs":[{"name":"x","type":"float32","shape":["n",4]}],"outputs":[{"name":"y","type":"float32","shape":["n",4]}],"operators":{"Relu":1},"nodes":1,"bytes":71}}', '{"onnxmill":"0.1.0","onnx":"1.24.0","onnx-ir":"1.2.0","onnxruntime":"1.32.0","numpy":"2.4.6"}', false, NULL, '46bc984c5c1e1d5e566c14214cfd1ba19aabcd2a7ea7ffbe74598d45cafb1aab', true, '{"_type":"https://in-toto.io/Statement/v1","subject":[{"name":"relu.onnx","uri":"@ROOT@/store/results/admin/1bfaaa861677065495a6dc4c/relu.onnx","digest":{"sha256":"eefb880d2264b5b9c6e53ff4562344a391cd94d03dcd0aa16951e90b65bbca70"},"annotations":{"onnxmill_modelDigest":"sha256:eefb880d2264b5b9c6e53ff4562344a391cd94d03dcd0aa16951e90b65bbca70"}}],"predicateType":"https://slsa.dev/provenance/v1","predicate":{"buildDefinition":{"buildType":"urn:onnxmill:job:v1","externalParameters":{"source":"@ROOT@/zoo/many/relu.onnx","destination":"@ROOT@/store/results/admin/1bfaaa861677065495a6dc4c/relu.onnx","pipeline":{"steps":[{"type":"infer_shapes"}],"verify":{"samples":["@ROOT@/zoo/samples.npz"]}}},"internalParameters":{"replayOf":"02733db1e1ba7ac05feb4c79"},"resolvedDependencies":[{"name":"relu.onnx","uri":"@ROOT@/zoo/many/relu.onnx","digest":{"sha256":"eefb880d2264b5b9c6e53ff4562344a391cd94d03dcd0aa16951e90b65bbca70"},"annotations":{"onnxmill_etag":"\"9dd3ff7d4950b86bb247ee2a31b80862\"","onnxmill_modelDigest":"sha256:eefb880d2264b5b9c6e53ff4562344a391cd94d03dcd0aa16951e90b65bbca70"}},{"name":"0/samples.npz","uri":"@ROOT@/zoo/samples.npz","digest":{"sha256":"d404897d9eeede5804f0852b524e90083898c26e4d132b81c26a72b73279a152"},"annotations":{"onnxmill_etag":"\"c03761191f7f2039d82e4cc75187f130\""}}]},"runDetails":{"builder":{"id":"urn:onnxmill:worker","version":{"onnxmill":"0.1.0","onnx":"1.24.0","onnx-ir":"1.2.0","onnxruntime":"1.32.0","numpy":"2.4.6"}},"metadata":{"invocationId":"1bfaaa861677065495a6dc4c","startedOn":"2026-12-27T10:06:38.507723Z","finishedOn":"2026-12-27T10:06:38.794445Z"},"onnxmill_verification":{"level":"numeric","reason":null}}}}', 'host:17225', 'admin', '2026-12-27 10:06:38.485473+00', '2026-12-27 10:06:38.883963+00');
INSERT INTO public.provenance VALUES ('aa23ef336341fe56b9eaf7e3', '@ROOT@/store/uploads/ci/first/model.onnx', 'sha256:eefb880d2264b5b9c6e53ff4562344a391cd94d03dcd0aa16951e90b65bbca70', '[{"name":"model.onnx","sha256":"eefb880d2264b5b9c6e53ff4562344a391cd94d03dcd0aa16951e90b65bbca70","size":71,"uri":"@ROOT@/store/uploads/ci/first/model.onnx","etag":"\"9dd3ff7d4950b86bb247ee2a31b80862\"","version":null}]', '[]', '@ROOT@/store/results/ci/aa23ef336341fe56b9eaf7e3/model.onnx', 'sha256:eefb880d2264b5b9c6e53ff4562344a391cd94d03dcd0aa16951e90b65bbca70', '[{"name":"model.onnx","sha256":"eefb880d2264b5b9c6e53ff4562344a391cd94d03dcd0aa16951e90b65bbca70","size":71}]', '[]', 'sha256:cbda6bfadca11fe46ffb34cc762f8508a17123df8e8d2b6c664b3d280227bc3a', '{"steps":[{"type":"infer_shapes","changed":false,"seconds":0.00968882000006488,"warnings":[],"values":1,"resolved":1,"share_resolved":1.0,"replaced":[],"lost_at":[]}],"verification":{"level":"numeric","reason":null,"short_of_memory":false,"trials":[{"sizes":{"n":2},"seed":0,"sample":null},{"sizes":{"n":3},"seed":1,"sample":null},{"sizes":{"n":1},"seed":2,"sample":null}],"regions":0,"differences":[],"warnings":[],"seconds":0.058888599000056274},"before":{"ir_version":8,"opsets":{"ai.onnx":18},"inputs":[{"name":"x","type":"float32","shape":["n",4]}],"outputs":[{"name":"y","type":"float32","shape":["n",4]}],"operators":{"Relu":1},"nodes":1,"bytes":71},"after":{"ir_version":8,"opsets":{"ai.onnx":18},"inputs":[{"name":"x","type":"float32","shape":["n",4]}],"outputs":[{"name":"y","type":"float32","shape":["n",4]}],"operators":{"Relu":1},"nodes":1,"bytes":71}}', '{"onnxmill":"0.1.0","onnx":"1.24.0","onnx-ir":"1.2.0","onnxruntime":"1.32.0","numpy":"2.4.6"}', false, NULL, '4f70a939324e6e005e5de1c6e5bb716bba451ae261b86b589e2533a0e48f1b18', NULL, '{"_type":"https://in-toto.io/Statement/v1","subject":[{"name":"model.onnx","uri":"@ROOT@/store/results/ci/aa23ef336341fe56b9eaf7e3/model.onnx","digest":{"sha256":"eefb880d2264b5b9c6e53ff4562344a391cd94d03dcd0aa16951e90b65bbca70"},"annotations":{"onnxmill_modelDigest":"sha256:eefb880d2264b5b9c6e53ff4562344a391cd94d03dcd0aa16951e90b65bbca70"}}],"predicateType":"https://slsa.dev/provenance/v1","predicate":{"buildDefinition":{"buildType":"urn:onnxmill:job:v1","externalParameters":{"source":"@ROOT@/store/uploads/ci/first/model.onnx","destination":"@ROOT@/store/results/ci/aa23ef336341fe56b9eaf7e3/model.onnx","pipeline":{"steps":[{"type":"infer_shapes"}]}},"internalParameters":{},"resolvedDependencies":[{"name":"model.onnx","uri":"@ROOT@/store/uploads/ci/first/model.onnx","digest":{"sha256":"eefb880d2264b5b9c6e53ff4562344a391cd94d03dcd0aa16951e90b65bbca70"},"annotations":{"onnxmill_etag":"\"9dd3ff7d4950b86bb247ee2a31b80862\"","onnxmill_modelDigest":"sha256:eefb880d2264b5b9c6e53ff4562344a391cd94d03dcd0aa16951e90b65bbca70"}}]},"runDetails":{"builder":{"id":"urn:onnxmill:worker","version":{"onnxmill":"0.1.0","onnx":"1.24.0","onnx-ir":"1.2.0","onnxruntime":"1.32.0","numpy":"2.4.6"}},"metadata":{"invocationId":"aa23ef336341fe56b9eaf7e3","startedOn":"2026-12-27T10:06:39.501733Z","finishedOn":"2026-12-27T10:06:39.676581Z"},"onnxmill_verification":{"level":"numeric","reason":null}}}}', 'host:17225', 'ci', '2026-12-27 10:06:39.497906+00', '2026-12-27 10:06:39.729701+00');
INSERT INTO public.provenance VALUES ('0d209f4a5c595d6ba0e16838', '@ROOT@/zoo/many/relu.onnx', 'sha256:eefb880d2264b5b9c6e53ff4562344a391cd94d03dcd0aa16951e90b65bbca70', '[{"name":"relu.onnx","sha256":"eefb880d2264b5b9c6e53ff4562344a391cd94d03dcd0aa16951e90b65bbca70","size":71,"uri":"@ROOT@/zoo/many/relu.onnx","etag":"\"9dd3ff7d4950b86bb247ee2a31b80862\"","version":null}]', '[]', '@ROOT@/store/results/admin/8b4e73d794a693bca97ae07f/relu.onnx', 'sha256:eefb880d2264b5b9c6e53ff4562344a391cd94d03dcd0aa16951e90b65bbca70', '[{"name":"relu.onnx","sha256":"eefb880d2264b5b9c6e53ff4562344a391cd94d03dcd0aa16951e90b65bbca70","size":71}]', '[]', 'sha256:cbda6bfadca11fe46ffb34cc762f8508a17123df8e8d2b6c664b3d280227bc3a', '{"steps":[{"type":"infer_shapes","changed":false,"seconds":0.00968882000006488,"warnings":[],"values":1,"resolved":1,"share_resolved":1.0,"replaced":[],"lost_at":[]}],"verification":{"level":"numeric","reason":null,"short_of_memory":false,"trials":[{"sizes":{"n":2},"seed":0,"sample":null},{"sizes":{"n":3},"seed":1,"sample":null},{"sizes":{"n":1},"seed":2,"sample":null}],"regions":0,"differences":[],"warnings":[],"seconds":0.058888599000056274},"before":{"ir_version":8,"opsets":{"ai.onnx":18},"inputs":[{"name":"x","type":"float32","shape":["n",4]}],"outputs":[{"name":"y","type":"float32","shape":["n",4]}],"operators":{"Relu":1},"nodes":1,"bytes":71},"after":{"ir_version":8,"opsets":{"ai.onnx":18},"inputs":[{"name":"x","type":"float32","shape":["n",4]}],"outputs":[{"name":"y","type":"float32","shape":["n",4]}],"operators":{"Relu":1},"nodes":1,"bytes":71}}', '{"onnxmill":"0.1.0","onnx":"1.24.0","onnx-ir":"1.2.0","onnxruntime":"1.32.0","numpy":"2.4.6"}', true, 'aa23ef336341fe56b9eaf7e3', '4f70a939324e6e005e5de1c6e5bb716bba451ae261b86b589e2533a0e48f1b18', NULL, '{"_type":"https://in-toto.io/Statement/v1","subject":[{"name":"relu.onnx","uri":"@ROOT@/store/results/admin/8b4e73d794a693bca97ae07f/relu.onnx","digest":{"sha256":"eefb880d2264b5b9c6e53ff4562344a391cd94d03dcd0aa16951e90b65bbca70"},"annotations":{"onnxmill_modelDigest":"sha256:eefb880d2264b5b9c6e53ff4562344a391cd94d03dcd0aa16951e90b65bbca70"}}],"predicateType":"https://slsa.dev/provenance/v1","predicate":{"buildDefinition":{"buildType":"urn:onnxmill:job:v1","externalParameters":{"source":"@ROOT@/zoo/many/relu.onnx","destination":"@ROOT@/store/results/admin/8b4e73d794a693bca97ae07f/relu.onnx","pipeline":{"steps":[{"type":"infer_shapes"}]}},"internalParameters":{"cachedFrom":"aa23ef336341fe56b9eaf7e3"},"resolvedDependencies":[{"name":"relu.onnx","uri":"@ROOT@/zoo/many/relu.onnx","digest":{"sha256":"eefb880d2264b5b9c6e53ff4562344a391cd94d03dcd0aa16951e90b65bbca70"},"annotations":{"onnxmill_etag":"\"9dd3ff7d4950b86bb247ee2a31b80862\"","onnxmill_modelDigest":"sha256:eefb880d2264b5b9c6e53ff4562344a391cd94d03dcd0aa16951e90b65bbca70"}}]},"runDetails":{"builder":{"id":"urn:onnxmill:worker","version":{"onnxmill":"0.1.0","onnx":"1.24.0","onnx-ir":"1.2.0","onnxruntime":"1.32.0","numpy":"2.4.6"}},"metadata":{"invocationId":"0d209f4a5c595d6ba0e16838","startedOn":"2026-12-27T10:06:40.112999Z","finishedOn":"2026-12-27T10:06:40.182044Z"},"onnxmill_verification":{"level":"numeric","reason":null}}}}', 'host:17225', 'admin', '2026-12-27 10:06:40.084795+00', '2026-12-27 10:06:40.256669+00');
INSERT INTO public.provenance VALUES ('0a014da185d26287038aa273', '@ROOT@/zoo/many/relu.onnx', 'sha256:eefb880d2264b5b9c6e53ff4562344a391cd94d03dcd0aa16951e90b65bbca70', '[{"name":"relu.onnx","sha256":"eefb880d2264b5b9c6e53ff4562344a391cd94d03dcd0aa16951e90b65bbca70","size":71,"uri":"@ROOT@/zoo/many/relu.onnx","etag":"\"9dd3ff7d4950b86bb247ee2a31b80862\"","version":null}]', '[]', '@ROOT@/store/results/admin/0a014da185d26287038aa273/relu.onnx', 'sha256:eefb880d2264b5b9c6e53ff4562344a391cd94d03dcd0aa16951e90b65bbca70', '[{"name":"relu.onnx","sha256":"eefb880d2264b5b9c6e53ff4562344a391cd94d03dcd0aa16951e90b65bbca70","size":71}]', '[]', 'sha256:4986cd05f77c7c4b101a082a085bc07c5875f38c1a22fd5967d2589321d552bf', '{"steps":[{"type":"simplify","changed":false,"seconds":0.030737744000134626,"warnings":[],"nodes_before":1,"nodes_after":1,"folded":0,"resolved_shapes":0,"inlined_branches":0,"merged_nodes":0,"merged_weights":0,"lifted_constants":0,"removed_dead":0,"rules":{}}],"verification":{"level":"numeric","reason":null,"short_of_memory":false,"trials":[{"sizes":{"n":2},"seed":0,"sample":null},{"sizes":{"n":3},"seed":1,"sample":null},{"sizes":{"n":1},"seed":2,"sample":null}],"regions":0,"differences":[],"warnings":[],"seconds":0.08709779999981038},"before":{"ir_version":8,"opsets":{"ai.onnx":18},"inputs":[{"name":"x","type":"float32","shape":["n",4]}],"outputs":[{"name":"y","type":"float32","shape":["n",4]}],"operators":{"Relu":1},"nodes":1,"bytes":71},"after":{"ir_version":8,"opsets":{"ai.onnx":18},"inputs":[{"name":"x","type":"float32","shape":["n",4]}],"outputs":[{"name":"y","type":"float32","shape":["n",4]}],"operators":{"Relu":1},"nodes":1,"bytes":71}}', '{"onnxmill":"0.1.0","onnx":"1.24.0","onnx-ir":"1.2.0","onnxruntime":"1.32.0","numpy":"2.4.6"}', false, NULL, 'bd19a12c2d41beecb750acc5332e0d1a9382e7d2c7788e915de456306011ac61', NULL, '{"_type":"https://in-toto.io/Statement/v1","subject":[{"name":"relu.onnx","uri":"@ROOT@/store/results/admin/0a014da185d26287038aa273/relu.onnx","digest":{"sha256":"eefb880d2264b5b9c6e53ff4562344a391cd94d03dcd0aa16951e90b65bbca70"},"annotations":{"onnxmill_modelDigest":"sha256:eefb880d2264b5b9c6e53ff4562344a391cd94d03dcd0aa16951e90b65bbca70"}}],"predicateType":"https://slsa.dev/provenance/v1","predicate":{"buildDefinition":{"buildType":"urn:onnxmill:job:v1","externalParameters":{"source":"@ROOT@/zoo/many/relu.onnx","destination":"@ROOT@/store/results/admin/0a014da185d26287038aa273/relu.onnx","pipeline":{"steps":[{"type":"simplify"}]},"pipelineName":"tidy@2"},"internalParameters":{},"resolvedDependencies":[{"name":"relu.onnx","uri":"@ROOT@/zoo/many/relu.onnx","digest":{"sha256":"eefb880d2264b5b9c6e53ff4562344a391cd94d03dcd0aa16951e90b65bbca70"},"annotations":{"onnxmill_etag":"\"9dd3ff7d4950b86bb247ee2a31b80862\"","onnxmill_modelDigest":"sha256:eefb880d2264b5b9c6e53ff4562344a391cd94d03dcd0aa16951e90b65bbca70"}}]},"runDetails":{"builder":{"id":"urn:onnxmill:worker","version":{"onnxmill":"0.1.0","onnx":"1.24.0","onnx-ir":"1.2.0","onnxruntime":"1.32.0","numpy":"2.4.6"}},"metadata":{"invocationId":"0a014da185d26287038aa273","startedOn":"2026-12-27T10:06:40.535363Z","finishedOn":"2026-12-27T10:06:40.776354Z"},"onnxmill_verification":{"level":"numeric","reason":null}}}}', 'host:17225', 'admin', '2026-12-27 10:06:40.511438+00', '2026-12-27 10:06:40.829924+00');
INSERT INTO public.saved_pipelines VALUES (1, 'every-option', 1, 'sha256:b3a24e24939ba9a643a6a5d4c63063550156a9bf1d12b18358668fb6723339d2', 'admin', '2026-12-27 10:06:33.012016+00');
INSERT INTO public.saved_pipelines VALUES (2, 'tidy', 1, 'sha256:cbda6bfadca11fe46ffb34cc762f8508a17123df8e8d2b6c664b3d280227bc3a', 'admin', '2026-12-27 10:06:33.025085+00');
INSERT INTO public.saved_pipelines VALUES (3, 'tidy', 2, 'sha256:4986cd05f77c7c4b101a082a085bc07c5875f38c1a22fd5967d2589321d552bf', 'admin', '2026-12-27 10:06:33.039111+00');
INSERT INTO public.triggers VALUES (1, 'ci', 'a-secret-for-tests', '{"provider":"generic","pipeline":"tidy","source":"@ROOT@/zoo/many"}', 'admin', NULL, '2026-12-27 10:06:40.441044+00');
SELECT pg_catalog.setval('public.batches_number_seq', 1, true);
SELECT pg_catalog.setval('public.callbacks_number_seq', 1, true);
SELECT pg_catalog.setval('public.deliveries_number_seq', 3, true);
SELECT pg_catalog.setval('public.jobs_number_seq', 11, true);
SELECT pg_catalog.setval('public.planned_models_number_seq', 2, true);
SELECT pg_catalog.setval('public.saved_pipelines_number_seq', 3, true);
SELECT pg_catalog.setval('public.triggers_number_seq', 1, true);
ALTER TABLE ONLY public.alembic_version
    ADD CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num);
ALTER TABLE ONLY public.api_keys
    ADD CONSTRAINT api_keys_pkey PRIMARY KEY (name);
ALTER TABLE ONLY public.api_keys
    ADD CONSTRAINT api_keys_sha256_key UNIQUE (sha256);
ALTER TABLE ONLY public.batches
    ADD CONSTRAINT batches_id_key UNIQUE (id);
ALTER TABLE ONLY public.batches
    ADD CONSTRAINT batches_pkey PRIMARY KEY (number);
ALTER TABLE ONLY public.callbacks
    ADD CONSTRAINT callbacks_pkey PRIMARY KEY (number);
ALTER TABLE ONLY public.deliveries
    ADD CONSTRAINT deliveries_pkey PRIMARY KEY (number);
ALTER TABLE ONLY public.deliveries
    ADD CONSTRAINT deliveries_trigger_name_key_key UNIQUE (trigger_name, key);
ALTER TABLE ONLY public.idempotency_keys
    ADD CONSTRAINT idempotency_keys_pkey PRIMARY KEY (caller, key);
ALTER TABLE ONLY public.job_folders
    ADD CONSTRAINT job_folders_pkey PRIMARY KEY (folder, job_number);
ALTER TABLE ONLY public.job_labels
    ADD CONSTRAINT job_labels_pkey PRIMARY KEY (label, job_number);
ALTER TABLE ONLY public.job_totals
    ADD CONSTRAINT job_totals_pkey PRIMARY KEY (metric, label, bucket);
ALTER TABLE ONLY public.jobs
    ADD CONSTRAINT jobs_id_key UNIQUE (id);
ALTER TABLE ONLY public.jobs
    ADD CONSTRAINT jobs_pkey PRIMARY KEY (number);
ALTER TABLE ONLY public.pipeline_documents
    ADD CONSTRAINT pipeline_documents_pkey PRIMARY KEY (digest);
ALTER TABLE ONLY public.planned_models
    ADD CONSTRAINT planned_models_pkey PRIMARY KEY (number);
ALTER TABLE ONLY public.provenance
    ADD CONSTRAINT provenance_pkey PRIMARY KEY (job_id);
ALTER TABLE ONLY public.saved_pipelines
    ADD CONSTRAINT saved_pipelines_name_version_key UNIQUE (name, version);
ALTER TABLE ONLY public.saved_pipelines
    ADD CONSTRAINT saved_pipelines_pkey PRIMARY KEY (number);
ALTER TABLE ONLY public.triggers
    ADD CONSTRAINT triggers_name_key UNIQUE (name);
ALTER TABLE ONLY public.triggers
    ADD CONSTRAINT triggers_pkey PRIMARY KEY (number);
ALTER TABLE ONLY public.unfinished_writes
    ADD CONSTRAINT unfinished_writes_pkey PRIMARY KEY (id);
CREATE INDEX batches_to_plan ON public.batches USING btree (not_before) WHERE (stage = ANY (ARRAY['listing'::text, 'queuing'::text]));
CREATE INDEX batches_unfinished ON public.batches USING btree (submitted_by) WHERE (finished_at IS NULL);
CREATE INDEX callbacks_subject_id_index ON public.callbacks USING btree (subject_id);
CREATE INDEX callbacks_to_send ON public.callbacks USING btree (due_at) WHERE (state = 'pending'::text);
CREATE INDEX deliveries_by_trigger ON public.deliveries USING btree (trigger_name, number);
CREATE INDEX jobs_by_batch ON public.jobs USING btree (batch_id, number);
CREATE INDEX jobs_by_batch_and_state ON public.jobs USING btree (batch_id, state, number);
CREATE INDEX jobs_by_destination ON public.jobs USING btree (destination);
CREATE INDEX jobs_by_source ON public.jobs USING btree (source, number);
CREATE INDEX jobs_by_state ON public.jobs USING btree (state, number);
CREATE UNIQUE INDEX jobs_publishing ON public.jobs USING btree (destination) WHERE (intent IS NOT NULL);
CREATE INDEX jobs_to_claim ON public.jobs USING btree (queue, batch_id, number) WHERE (state = 'queued'::text);
CREATE INDEX planned_models_in_order ON public.planned_models USING btree (batch_id, number);
CREATE INDEX provenance_by_cache_key ON public.provenance USING btree (cache_key, finished_at);
CREATE INDEX provenance_by_source ON public.provenance USING btree (source_uri, finished_at);
CREATE INDEX provenance_result_digest_index ON public.provenance USING btree (result_digest);
CREATE INDEX provenance_source_digest_index ON public.provenance USING btree (source_digest);
ALTER TABLE ONLY public.batches
    ADD CONSTRAINT batches_pipeline_digest_fkey FOREIGN KEY (pipeline_digest) REFERENCES public.pipeline_documents(digest);
ALTER TABLE ONLY public.deliveries
    ADD CONSTRAINT deliveries_trigger_name_fkey FOREIGN KEY (trigger_name) REFERENCES public.triggers(name) ON DELETE CASCADE;
ALTER TABLE ONLY public.job_folders
    ADD CONSTRAINT job_folders_job_number_fkey FOREIGN KEY (job_number) REFERENCES public.jobs(number);
ALTER TABLE ONLY public.job_labels
    ADD CONSTRAINT job_labels_job_number_fkey FOREIGN KEY (job_number) REFERENCES public.jobs(number);
ALTER TABLE ONLY public.jobs
    ADD CONSTRAINT jobs_pipeline_digest_fkey FOREIGN KEY (pipeline_digest) REFERENCES public.pipeline_documents(digest);
ALTER TABLE ONLY public.planned_models
    ADD CONSTRAINT planned_models_batch_id_fkey FOREIGN KEY (batch_id) REFERENCES public.batches(id);
ALTER TABLE ONLY public.provenance
    ADD CONSTRAINT provenance_job_id_fkey FOREIGN KEY (job_id) REFERENCES public.jobs(id);
ALTER TABLE ONLY public.provenance
    ADD CONSTRAINT provenance_pipeline_digest_fkey FOREIGN KEY (pipeline_digest) REFERENCES public.pipeline_documents(digest);
ALTER TABLE ONLY public.saved_pipelines
    ADD CONSTRAINT saved_pipelines_digest_fkey FOREIGN KEY (digest) REFERENCES public.pipeline_documents(digest);
