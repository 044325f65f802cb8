# `buf generate` makes the Go and TypeScript clients. See docs/how-to/other-languages.md.
version: v2
clean: true
managed:
  enabled: true
  override:
    - file_option: go_package_prefix
      value: ripresa.example/client/gen
plugins:
  - local: protoc-gen-go
    out: clients/go/gen
    opt: paths=source_relative
  - local: protoc-gen-go-grpc
    out: clients/go/gen
    opt: paths=source_relative
  - local: clients/typescript/node_modules/.bin/protoc-gen-es
    out: clients/typescript/gen
    opt: [target=ts, import_extension=js]
