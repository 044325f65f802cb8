from ripresa.files.flow import FlowFile as FlowFile
