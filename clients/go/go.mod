module ripresa.example/client

go 1.19
