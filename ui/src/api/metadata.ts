/** The answer of /api/v1/metadata, by the name of the metric family. */
export type Metadata = Record<string, { type: string; help: string }[]>;

export function typeText(type: string): string {
  return type === "unknown" ? "" : type;
}
