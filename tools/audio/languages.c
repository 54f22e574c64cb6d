#include "tools/audio/languages.h"

#include <stdio.h>
#include <string.h>

static const char names[] =
    ",af=afrikaans,am=amharic,ar=arabic,as=assamese,az=azerbaijani,ba=bashkir,be=belarusian,"
    "bg=bulgarian,bn=bengali,bo=tibetan,br=breton,bs=bosnian,ca=catalan,ca=valencian,cs=czech,"
    "cy=welsh,da=danish,de=german,el=greek,en=english,es=castilian,es=spanish,et=estonian,"
    "eu=basque,fa=farsi,fa=persian,fi=finnish,fo=faroese,fr=french,gl=galician,gu=gujarati,"
    "ha=hausa,haw=hawaiian,he=hebrew,hi=hindi,hr=croatian,ht=haitian,ht=haitian creole,"
    "hu=hungarian,hy=armenian,id=indonesian,is=icelandic,it=italian,ja=japanese,jw=javanese,"
    "jw=jv,ka=georgian,kk=kazakh,km=khmer,kn=kannada,ko=korean,la=latin,lb=letzeburgesch,"
    "lb=luxembourgish,ln=lingala,lo=lao,lt=lithuanian,lv=latvian,mg=malagasy,mi=maori,"
    "mk=macedonian,ml=malayalam,mn=mongolian,mr=marathi,ms=malay,mt=maltese,my=burmese,"
    "my=myanmar,ne=nepali,nl=dutch,nl=flemish,nn=nynorsk,no=nb,no=norwegian,oc=occitan,"
    "pa=panjabi,pa=punjabi,pl=polish,ps=pashto,ps=pushto,pt=portuguese,ro=moldavian,ro=moldovan,"
    "ro=romanian,ru=russian,sa=sanskrit,sd=sindhi,si=sinhala,si=sinhalese,sk=slovak,"
    "sl=slovenian,sn=shona,so=somali,sq=albanian,sr=serbian,su=sundanese,sv=swedish,sw=swahili,"
    "ta=tamil,te=telugu,tg=tajik,th=thai,tk=turkmen,tl=fil,tl=filipino,tl=tagalog,tr=turkish,"
    "tt=tatar,uk=ukrainian,ur=urdu,uz=uzbek,vi=vietnamese,yi=yiddish,yo=yoruba,yue=cantonese,"
    "zh=chinese,zh=mandarin,";

bool language_is_named(const char *code, const char *text) {
  char spelt[64];
  snprintf(spelt, sizeof spelt, "<|%s|>", code);
  if (!strcasecmp(text, spelt)) return true;
  size_t length = strcspn(text, "-_");
  if (length == strlen(code) && !strncasecmp(text, code, length)) return true;
  int size = snprintf(spelt, sizeof spelt, ",%s=%.*s,", code, (int)length, text);
  return size < (int)sizeof spelt && !strchr(text, ',') && strcasestr(names, spelt);
}
