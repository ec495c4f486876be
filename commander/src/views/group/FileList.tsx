export function FileList({ caption, files, total }: { caption: string; files: string[]; total: number }) {
  return (
    <div className="preview">
      <p className="hint">{caption}</p>
      <pre className="code">{[...files, ...(total > files.length ? ["…"] : [])].join("\n")}</pre>
    </div>
  );
}
