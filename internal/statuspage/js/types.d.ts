// The parts of the replies in openapi.yaml that the page uses. Only the type check reads this file.

interface Finding {
  cause: string;
  level: "error" | "warning" | "ok";
  text: string;
}

interface Size {
  factor: number;
  hit_ratio: number;
  max_memory?: number;
  capacity?: number;
}

interface Bucket {
  up_to_seconds?: number;
  calls: number;
}

interface Loader {
  name: string;
  prefix: string;
  hits: number;
  misses: number;
  spared_calls: number;
  spared_seconds: number;
  latency: Bucket[];
  loads: number;
  outcomes: Record<string, number>;
  last_error?: string;
  last_error_at?: string;
}

interface Stats {
  version: string;
  started_at: string;
  uptime_seconds: number;
  diagnosis: Finding[];
  entries: number;
  compression: boolean;
  compressed_entries: number;
  capacity?: number;
  bytes: number;
  value_bytes: number;
  lent_bytes: number;
  max_bytes: number;
  max_memory: number;
  hits: number;
  stale_hits: number;
  misses: number;
  hit_ratio: number;
  evictions: number;
  expirations: number;
  loads: number;
  load_errors: number;
  load_seconds: number;
  leases: number;
  requests: number;
  connections: number;
  refusals: number;
  sizing: Size[];
  sizing_limit: "memory" | "capacity";
  sizing_samples: number;
  sizing_advice: string;
  loaders: Loader[];
  dump?: {age_seconds?: number; error?: string};
  fleet?: {reachable: boolean; near_hits: number; shared_hits: number; resets: number; warnings?: string[]};
}

interface Prefix {
  prefix: string;
  entries: number;
  bytes: number;
  hits: number;
  misses: number;
  evictions: number;
}

interface HotKey {
  key: string;
  hits: number;
  misses: number;
  found: boolean;
  size: number;
}

interface Listed {
  key: string;
  size: number;
  expires_at: string | null;
  tags?: string[];
  stale?: boolean;
  variant?: boolean;
  origin_date?: string;
  status?: number;
}

interface Listing {
  keys: Listed[];
  cursor?: string;
}
